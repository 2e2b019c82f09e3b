import os

import pytest

from tests.support import make_files, snapshot


@pytest.mark.parametrize("tool", ["move_file", "copy_file"])
@pytest.mark.parametrize(
    ("source", "destination", "overwrite", "cause"),
    [
        ("a.txt", "b.txt", False, "already exists"),
        ("a.txt", "d", False, "d/a.txt"),
        ("a.txt", "d", True, "d/a.txt"),
        ("a.txt", "new/", False, "new/a.txt"),
        ("a.txt", "./a.txt", True, "same"),
        ("d", "a.txt", True, "cannot replace"),
        ("d", "d/e/f", False, "inside"),
        ("d/e", "d", True, "inside"),
        ("d", ".", True, "inside"),
        ("missing", "x", False, "not found"),
        ("a.txt", "../x", False, "denied"),
    ],
)
def test_nothing_is_clobbered(agent, folder, tool, source, destination, overwrite, cause):
    make_files(folder, {"a.txt": "a", "b.txt": "b", "d/e/x": ""})
    before = snapshot(folder)
    assert cause in agent.error(tool, source=source, destination=destination, overwrite=overwrite)
    assert snapshot(folder) == before


def test_overwrite_replaces_files_and_folders(agent, folder):
    make_files(folder, {"a": "a", "b": "b", "d/x": "x", "e/y": "y"})
    agent.call("move_file", source="a", destination="b", overwrite=True)
    agent.call("copy_file", source="d", destination="e", overwrite=True)
    contents = {name: content for name, (_, content) in snapshot(folder).items() if content}
    assert contents == {"b": b"a", "d/x": b"x", "e/x": b"x"}


def test_a_copy_keeps_modes_and_links(agent, folder):
    make_files(folder, {"d/run.sh": "#!", "d/sub/x": "x" * 3_000_000})
    (folder / "d/run.sh").chmod(0o750)
    (folder / "d/empty").mkdir(0o700)
    (folder / "d/out").symlink_to("/etc")
    agent.call("copy_file", source="d", destination="new/copy")
    assert snapshot(folder / "new/copy") == snapshot(folder / "d")


def test_move_and_delete_act_on_a_link_and_not_its_target(agent, folder):
    make_files(folder, {"d/x": "x"})
    (folder / "link").symlink_to("d")
    agent.call("move_file", source="link", destination="moved")
    assert os.readlink(folder / "moved") == "d"
    agent.call("delete_file", path="moved/", recursive=True)
    assert list(snapshot(folder)) == ["d", "d/x"]


def test_a_full_folder_is_deleted_only_when_asked(agent, folder):
    make_files(folder, {"d/x": ""})
    (folder / "empty").mkdir()
    assert "recursive" in agent.error("delete_file", path="d")
    agent.call("delete_file", path="empty")
    agent.call("delete_file", path="d", recursive=True)
    assert snapshot(folder) == {}


@pytest.mark.parametrize("path", [".", "", "/", "d/.."])
def test_the_root_is_never_deleted_or_moved(agent, folder, path):
    make_files(folder, {"d/x": ""})
    assert "root" in agent.error("delete_file", path=path, recursive=True)
    assert "root" in agent.error("move_file", source=path, destination="y")
    assert (folder / "d/x").exists()
