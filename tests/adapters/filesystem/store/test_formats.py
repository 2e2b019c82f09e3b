"""What 0.1.0 stored still opens. `format-1.tar.gz` has bases that it wrote, and the files before each change."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import Server, change_id, make_files, need, refused_start, snapshot

FOREVER = {"HISTORY_DAYS": 36500}
CRASHES = ["replace", "append", "move-over-a-folder", "create-with-parents"]


@pytest.fixture
def old(tmp_path):
    """By `tar` itself, since Python's module rounds the times."""
    subprocess.run(
        [need("tar"), "-xpf", Path(__file__).with_name("format-1.tar.gz"), "--no-same-owner"], cwd=tmp_path, check=True
    )
    return tmp_path


def state(folder):
    found = snapshot(folder).items()
    return {
        name: [mode, content.decode("latin-1") if type(content) is bytes else content]
        for name, (mode, content) in found
    }


@pytest.mark.parametrize("how", ["as it is", "with a damaged ledger", "moved to STATE_DIR"])
def test_every_change_of_format_1_keeps_its_id_and_can_be_undone(old, how):
    before = {int(number): files for number, files in json.loads((old / "whole.json").read_text()).items()}
    if how == "with a damaged ledger":
        (old / "whole/.fsmcp/ledger").write_text("damaged")
    with Server(old / "whole", **FOREVER, **({"STATE_DIR": old / "state"} if "STATE_DIR" in how else {})) as server:
        agent = server.session("team")
        assert [int(line.split()[0]) for line in agent.call("list_changes").splitlines()] == sorted(before)[::-1]
        assert agent.call("read_file", path="a.txt", before=1) == "old a\n" * 200
        assert "+new" in agent.call("show_diff", id=1)
        for number in sorted(before, reverse=True):
            assert change_id(agent.call("undo_change", id=number)) > max(before)
            assert state(old / "whole/team") == before[number], number
    assert (old / "whole/.fsmcp/history").exists() != ("STATE_DIR" in how)


def test_all_changes_of_format_1_are_undone_in_one_call(old):
    with Server(old / "whole", **FOREVER) as server:
        server.session("team").call("undo_change", since=1)
    assert state(old / "whole/team") == json.loads((old / "whole.json").read_text())["1"]


@pytest.mark.parametrize("name", CRASHES)
def test_a_change_of_format_1_that_a_crash_cut_short_is_reverted(old, name):
    expected = json.loads((old / f"crashed-{name}.json").read_text())
    base, folder = old / f"crashed-{name}", old / f"crashed-{name}" / expected["workspace"]
    cut_short = json.loads((base / ".fsmcp/ledger").read_text()[:256])["next"] - 1
    assert state(folder) != expected["before"]
    with Server(base, **FOREVER) as server:
        assert state(folder) == expected["before"]
        assert change_id(server.session().call("write_file", path="new", content="")) > cut_short
    assert list((base / ".fsmcp/staging").iterdir()) == []


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_replica_of_format_1_finds_a_version_that_it_refuses(old, is_moved):
    """It reads the first 256 bytes of the ledger before each change, and stops at any version but 1."""
    with Server(old / "whole", **FOREVER, **({"STATE_DIR": old / "state"} if is_moved else {})):
        assert json.loads((old / "whole/.fsmcp/ledger").read_bytes()[:256])["version"] == 2


def test_a_read_only_server_says_why_it_shows_no_history_of_format_1(old):
    with Server(old / "whole", READ_ONLY="true", SESSION_FILE=old / "s/s.json", **FOREVER) as server:
        assert "older format" in server.session("team").error("list_changes")


def test_a_later_format_stops_the_start(tmp_path):
    make_files(tmp_path, {".fsmcp/ledger": '{"version": 3}'})
    assert "format 3" in refused_start(tmp_path)


def test_fields_that_a_later_release_adds_are_ignored(tmp_path):
    make_files(tmp_path, {"f": "old"})
    with Server(tmp_path) as server:
        number = change_id(server.session().call("write_file", path="f", content="new"))
        server.stop()
        log = tmp_path / ".fsmcp/log/0"
        log.write_text(log.read_text().replace('"run":', '"later":[1],"run":').replace('"new":', '"later":1,"new":'))
        server.start().session().call("undo_change", id=number)
    assert (tmp_path / "f").read_text() == "old"
