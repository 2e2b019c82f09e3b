"""Whole jobs, through the MCP SDK's client."""

import email
import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

from mcp import Client

from tests.adapters.filesystem.history.rig import files, patch
from tests.support import change_id, make_files, snapshot


def connect(server, folder):
    return Client(f"{server.url}/workspaces/{folder.name}/mcp", mode="legacy")


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    text = "".join(block.text for block in result.content)
    assert not result.is_error, text
    return text


def forty_changes(modules):
    for name in modules[:12]:
        yield "edit_file", {"path": name, "oldText": "\n__all__ = ", "newText": "\n# Public.\n__all__ = "}
    for name in modules[8:14]:
        yield "write_file", {"path": name, "content": "# The end.\n", "mode": "append"}
    for name in modules[4:10]:
        yield "move_file", {"source": name, "destination": f"core/{Path(name).name}"}
    for number in range(6):
        yield "write_file", {"path": f"notes/{number % 4}.md", "content": f"Note {number}\n"}
    yield "replace_in_files", {"query": "Barry Warsaw", "replacement": "the authors"}
    yield "move_file", {"source": "email/mime", "destination": "mime"}
    yield "copy_file", {"source": "mime/text.py", "destination": "mime/markdown.py"}
    yield "delete_file", {"path": "mime/audio.py"}
    yield "delete_file", {"path": "email/errors.py"}
    yield "move_file", {"source": "notes", "destination": "core/notes"}
    yield "create_directory", {"path": "scratch"}
    yield "copy_file", {"source": "mime", "destination": "scratch/mime"}
    yield "delete_file", {"path": "scratch", "recursive": True}
    yield "batch_changes", {"changes": [{"action": "move", "path": "mime/base.py", "destination": "core/base.py"}]}


async def test_a_run_of_forty_changes_is_reviewed_in_one_call_and_taken_back_in_one(server, folder, tmp_path):
    shutil.copytree(Path(email.__file__).parent, folder / "email", ignore=shutil.ignore_patterns("__pycache__"))
    modules = sorted(name for name, text in files(folder).items() if name.count("/") == 1 and b"\n__all__ = " in text)
    patched = shutil.copytree(folder, tmp_path / "patched")
    expected = shutil.copytree(folder, tmp_path / "expected")
    changes = list(forty_changes(modules))
    assert len(changes) == 40
    async with connect(server, folder) as agent, connect(server, folder) as colleague:
        for number, (tool, arguments) in enumerate(changes):
            await call(agent, tool, **arguments)
            if number % 10 == 5:
                # One of these files is also edited by the agent, before and after.
                for path in (modules[0], "TODO"):
                    await call(colleague, "write_file", path=path, content=f"# Theirs {number}\n", mode="append")
                    with open(expected / path, "a") as file:
                        file.write(f"# Theirs {number}\n")
        end = snapshot(folder)

        patch(patched, await call(agent, "show_diff"))
        theirs = re.compile(rb"# Theirs \d+\n")
        assert files(patched) | {"TODO": b""} == {name: theirs.sub(b"", text) for name, text in files(folder).items()}

        undone = await call(agent, "undo_change", run="current")
        assert "Reverted 40 changes" in undone
        assert snapshot(folder) == snapshot(expected)
        await call(agent, "undo_change", id=change_id(undone))
        assert snapshot(folder) == end


async def test_three_hundred_files_are_sorted_by_type_and_date_in_two_calls(server, folder):
    expected = {}
    for number in range(300):
        kind, moment = ("jpg", "pdf", "txt")[number % 3], datetime(2020 + number % 4, 1 + number % 12, 5, tzinfo=UTC)
        name = f"scan {number}.{kind}"
        make_files(folder, {f"inbox/{name}": name})
        os.utime(folder / "inbox" / name, (moment.timestamp(), moment.timestamp()))
        expected[f"{kind}/{moment:%Y-%m}/{name}"] = name.encode()
    start = snapshot(folder)
    async with connect(server, folder) as agent:
        steps = []
        for line in (await call(agent, "search_files", path="inbox", details=True)).splitlines():
            name, month = re.search(r"scan \d+\.\w+", line)[0], re.search(r"\d{4}-\d\d", line)[0]
            steps.append({"action": "move", "path": f"inbox/{name}", "destination": f"{name[-3:]}/{month}/{name}"})
        await call(agent, "batch_changes", changes=steps)
        assert files(folder) == expected
        await call(agent, "undo_change")
    assert snapshot(folder) == start
