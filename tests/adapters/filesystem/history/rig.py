"""Short ways to make changes and to look at their results."""

import subprocess

from tests.support import change_id, need, snapshot

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def write(agent, path, content, **options):
    return change_id(agent.call("write_file", path=path, content=content, **options))


def append(agent, path, content):
    return write(agent, path, content, mode="append")


def edit(agent, path, old, new):
    return change_id(agent.call("edit_file", path=path, edits=[{"oldText": old, "newText": new}]))


def move(agent, source, destination, **options):
    return change_id(agent.call("move_file", source=source, destination=destination, **options))


def copy(agent, source, destination):
    return change_id(agent.call("copy_file", source=source, destination=destination))


def delete(agent, path):
    return change_id(agent.call("delete_file", path=path, recursive=True))


def undo(agent, **arguments):
    return change_id(agent.call("undo_change", **arguments))


def attempt(agent, tool, **arguments):
    """Whether it succeeded, and its text."""
    result = agent.reply(tool, **arguments)["result"]
    text = "".join(block["text"] for block in result["content"])
    assert "fault in the server" not in text, (tool, arguments)
    return not result["isError"], text


def files(folder):
    return {name: content for name, (_, content) in snapshot(folder).items() if content is not None}


def texts(folder):
    return {name: content.decode() for name, content in files(folder).items()}


def listed(text):
    """The lines of a review that name its paths."""
    return [line for line in text.splitlines() if line.startswith(("added  ", "changed  ", "moved  ", "deleted  "))]


def patch(folder, diff):
    command = [need("patch"), "-p0", "--force", "--fuzz=0", "--no-backup-if-mismatch"]
    result = subprocess.run(command, cwd=folder, input=diff.encode(), capture_output=True)
    assert result.returncode == 0, f"{result.stdout.decode()}{result.stderr.decode()}\n{diff}"
