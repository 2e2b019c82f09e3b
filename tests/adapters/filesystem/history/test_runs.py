"""Picking changes by run, point or path, and keeping the work that came after them."""

import time

import pytest

from tests.adapters.filesystem.history.rig import LINES, append, copy, delete, edit, listed, move, texts, undo, write
from tests.support import change_id, make_files, snapshot


def ids(agent, **arguments):
    return [int(line.split()[0]) for line in agent.call("list_changes", **arguments).splitlines()]


def test_a_run_is_named_by_its_header_or_stands_for_its_session(server, agent, other, folder):
    mine, theirs = write(agent, "a", ""), write(other, "b", "")
    again = write(server.session(folder.name, x_run="other"), "c", "")
    name = agent.call("list_changes", id=mine).split("  run ")[1]
    assert name not in agent.id
    assert ids(agent, run="current") == ids(other, run=name) == [mine]
    assert ids(agent, run="other") == ids(other, run="current") == [again, theirs]
    assert agent.call("list_changes", run="othe") == "No changes found"


def test_calls_with_no_session_are_one_run(server, folder):
    def caller():
        return server.client(path=f"/workspaces/{folder.name}/mcp")

    for name in "ab":
        server.put(f"/workspaces/{folder.name}/files/{name}", b"x")
    runs = {line.split("  run ")[1] for line in caller().initialize().call("list_changes").splitlines()}
    assert len(runs) == 1
    undo(caller().initialize(), run=runs.pop())
    assert snapshot(folder) == {}


def test_since_takes_an_id_or_a_time(agent, other, folder):
    write(agent, "a", "a")
    time.sleep(0.002)
    second, third = write(other, "b", "b"), write(agent, "c", "c")
    moment = agent.call("list_changes", id=second).split("  ")[1]
    assert ids(agent, since=second) == ids(agent, since=str(second)) == ids(agent, since=moment) == [third, second]
    assert ids(agent, since=second, run="current") == [third]
    assert listed(agent.call("show_diff", since=moment)) == ["added  b  (+1 -0)", "added  c  (+1 -0)"]
    assert "since takes a change's id, or a date" in agent.error("undo_change", since="yesterday")
    undo(agent, since=moment)
    assert texts(folder) == {"a": "a"}
    assert "already undone" in agent.error("undo_change", since=moment)


def test_since_goes_back_to_that_point_through_an_undo_of_older_changes(agent, folder):
    first, second = write(agent, "a", "a"), write(agent, "b", "b")
    undo(agent, since=first)
    undo(agent, since=second)
    assert texts(folder) == {"a": "a"}


def test_since_goes_back_to_that_point_through_a_forced_undo(agent, other, folder):
    make_files(folder, {"f": "0"})
    first = write(agent, "f", "1")
    write(other, "f", "2")
    undo(agent, id=first, force=True)
    undo(agent, since=first)
    assert texts(folder) == {"f": "0"}


def test_a_change_that_was_undone_and_then_made_by_another_run_stays(agent, other, folder):
    make_files(folder, {"f": "old"})
    undo(agent, id=write(agent, "f", "new"))
    write(other, "f", "new")
    write(agent, "g", "g")
    undo(agent, run="current")
    assert texts(folder) == {"f": "new"}


def test_an_id_lists_every_path_of_its_change(agent):
    names = [f"folder/file-{number:03}" for number in range(300)]
    steps = [{"action": "write", "path": name, "content": ""} for name in names]
    number = change_id(agent.call("batch_changes", changes=steps))
    assert "and 280 more" in agent.call("list_changes")
    assert agent.call("list_changes", id=number).splitlines()[1:] == names


@pytest.mark.parametrize("tool", ["list_changes", "show_diff", "undo_change"])
def test_an_id_goes_with_no_other_choice(agent, tool):
    assert "one or the other" in agent.error(tool, id=write(agent, "a", ""), run="current")


@pytest.mark.parametrize(
    ("change", "only", "expected"),
    [
        (lambda agent: delete(agent, "d"), "d/s/b", {"d/s/b": "b"}),
        (lambda agent: delete(agent, "d"), "d/s", {"d/s/b": "b"}),
        (lambda agent: move(agent, "d", "e"), "d/a", {"d/a": "a", "e/s/b": "b"}),
        (lambda agent: copy(agent, "d", "e"), "e/s", {"d/a": "a", "d/s/b": "b", "e/a": "a"}),
        (lambda agent: (write(agent, "d/a", "x"), move(agent, "d", "e")), "e/a", {"e/a": "a", "e/s/b": "b"}),
        (lambda agent: (write(agent, "d/a", "x"), move(agent, "d", "e")), "d/a", {"d/a": "a", "e/s/b": "b"}),
        (lambda agent: (write(agent, "d/a", "x"), delete(agent, "d")), "d/a", {"d/a": "a"}),
        (lambda agent: (delete(agent, "d/a"), delete(agent, "d")), "d/a", {"d/a": "a"}),
        (lambda agent: (move(agent, "d/a", "b"), write(agent, "b", "x"), delete(agent, "d")), "b", {"d/a": "a"}),
        (
            lambda agent: (move(agent, "d/a", "d/s/b", overwrite=True), copy(agent, "d/s/b", "c")),
            "d/a",
            {"c": "a", "d/a": "a", "d/s/b": "b"},
        ),
    ],
)
def test_only_reverts_some_paths_and_the_rest_can_follow(agent, folder, change, only, expected):
    make_files(folder, {"d/a": "a", "d/s/b": "b"})
    start = snapshot(folder)
    change(agent)
    undo(agent, run="current", only=[only])
    assert texts(folder) == expected
    undo(agent, run="current")
    assert snapshot(folder) == start


def test_only_a_large_member_and_then_the_rest_of_its_folder(agent, folder):
    make_files(folder, {"d/big": bytes(40_000_000), "d/bigger": bytes(41_000_000), "d/small": "s"})
    start = snapshot(folder)
    number = delete(agent, "d")
    partial = undo(agent, id=number, only=["d/big"])
    assert f"partly reverted by {partial}" in agent.call("list_changes", id=number)
    undo(agent, id=number)
    assert snapshot(folder) == start


def test_what_is_reverted_already_is_not_touched_again(agent, folder):
    make_files(folder, {"a": "old", "b": "old"})
    steps = [{"action": "write", "path": name, "content": "new"} for name in "ab"]
    agent.call("batch_changes", changes=steps)
    undo(agent, only=["a"])
    assert "nothing to revert at a." in agent.error("undo_change", only=["a"])
    assert "  undo_change  b  " in agent.call("list_changes", id=undo(agent))
    assert texts(folder) == {"a": "old", "b": "old"}


def test_only_keeps_apart_the_files_that_passed_through_one_name(agent, folder):
    for name in "ab":
        write(agent, "tmp", name)
        move(agent, "tmp", name)
    undo(agent, run="current", only=["b"])
    assert texts(folder) == {"a": "a"}
    assert ["undone" in line for line in agent.call("list_changes").splitlines()] == [False, True, True, False, False]


@pytest.mark.parametrize("path", ["typo", "d/typo"])
def test_only_names_a_path_that_the_changes_did_not_touch(agent, folder, path):
    make_files(folder, {"d/a": "a"})
    delete(agent, "d")
    assert f"nothing to revert at {path}." in agent.error("undo_change", run="current", only=["d/a", path])
    assert snapshot(folder) == {}


def test_a_dry_run_shows_the_undo_and_what_force_would_displace(agent, other, folder):
    make_files(folder, {"f": "old\n", "d/a": "a\n"})
    write(agent, "f", "mine\n")
    delete(agent, "d")
    write(other, "f", "theirs\n")
    before = snapshot(folder), agent.call("list_changes")
    assert "later work" in agent.error("undo_change", run="current", dryRun=True)
    text = agent.call("undo_change", run="current", dryRun=True, force=True)
    assert listed(text) == ["added  d/a  (+1 -0)", "changed  f  (+1 -1)"]
    assert "-theirs\n+old\n" in text
    assert "Force would displace later work at f." in text
    assert (snapshot(folder), agent.call("list_changes")) == before


@pytest.mark.parametrize("by_a_program", [False, True])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("mine", ["edit", "append"])
@pytest.mark.parametrize("theirs", ["edit", "append"])
def test_later_edits_to_other_lines_are_kept(agent, other, folder, encoding, line_end, by_a_program, mine, theirs):
    def saved(text):
        return text.replace("\n", line_end).encode(encoding)

    def their_change(text):
        return text.replace("line 15\n", "théirs\n") if theirs == "edit" else text + "théirs\n"

    make_files(folder, {"f": saved(LINES)})
    number = edit(agent, "f", "line 3\n", "mine\n") if mine == "edit" else append(agent, "f", "mine\n")
    if by_a_program:
        now = (folder / "f").read_bytes().decode(encoding).replace(line_end, "\n")
        (folder / "f").write_bytes(saved(their_change(now)))
    elif theirs == "edit":
        edit(other, "f", "line 15\n", "théirs\n")
    else:
        append(other, "f", "théirs\n")
    assert "other lines are kept in f." in agent.call("undo_change", id=number)
    assert (folder / "f").read_bytes() == saved(their_change(LINES))


def test_a_collision_names_every_file_its_lines_and_the_later_change(agent, other, folder):
    make_files(folder, {"a": LINES, "b": LINES, "c": LINES})
    mine = [edit(agent, name, "line 3\n", "mine\n") for name in "abc"]
    theirs = edit(other, "a", "mine", "theirs")
    (folder / "b").write_text(LINES.replace("line 3\n", "a person's\n"))
    error = agent.error("undo_change", run="current")
    assert f"a has been changed at line 3 since change {mine[0]}, by change {theirs}." in error
    assert f"b has been changed at line 3 since change {mine[1]}." in error
    undo(agent, run="current", only=["c"])
    undo(other, id=theirs)
    assert "displaced later work at b." in agent.call("undo_change", run="current", force=True)
    assert texts(folder) == {"a": LINES, "b": LINES, "c": LINES}


def test_a_run_can_itself_undo_the_later_work_that_is_in_its_way(agent, other, folder):
    make_files(folder, {"f": "0"})
    write(agent, "f", "mine")
    unrelated, theirs = write(other, "g", "theirs"), write(other, "f", "theirs")
    undo(agent, id=unrelated)
    assert f"by change {theirs}" in agent.error("undo_change", run="current")
    clearing = undo(agent, id=theirs)
    assert f"was in the way: {clearing}." in agent.call("undo_change", run="current")
    assert texts(folder) == {"f": "0", "g": "theirs"}


def test_an_edit_is_not_merged_out_of_another_file_that_took_the_name(agent, other, folder):
    make_files(folder, {"f": LINES, "g": LINES.replace("line 3\n", "mine\n") + "another file\n"})
    number = edit(agent, "f", "line 3\n", "mine\n")
    move(other, "g", "f", overwrite=True)
    assert "f has been replaced" in agent.error("undo_change", id=number)
