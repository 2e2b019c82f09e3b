import json

import pytest

from tests.adapters.filesystem.history.rig import listed, texts, undo, write
from tests.support import Server, make_files, snapshot

STEPS = {
    "write_file": {"action": "write", "path": "new", "content": "x"},
    "edit_file": {"action": "edit", "path": "a", "oldText": "one", "newText": "1"},
    "copy_file": {"action": "copy", "path": "a", "destination": "copy"},
    "move_file": {"action": "move", "path": "b", "destination": "moved"},
    "delete_file": {"action": "delete", "path": "c"},
    "create_directory": {"action": "mkdir", "path": "folder"},
}
FILES = {"a": "one two two\n", "b": "b", "c": "c", "d/x": "x"}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"action": "move", "path": "b", "destination": "z"}, "b was not found"),
        ({"action": "copy", "path": "a", "destination": "new"}, "already exists"),
        ({"action": "edit", "path": "a", "oldText": "two", "newText": "2"}, "replaceAll"),
        ({"action": "delete", "path": "d"}, "recursive"),
        ({"action": "write", "path": "../outside", "content": "x"}, "outside"),
        ({"action": "write", "path": "a/below", "content": "x"}, "not a folder"),
        ({"action": "write", "path": "report.pdf", "content": "x"}, "base64"),
        ({"action": "write", "path": "a"}, "needs content"),
        ({"action": "write", "path": "a", "content": None}, "needs content"),
        ({"action": "delete", "path": "a", "destination": "z"}, "does not take destination"),
        ({"action": "rename", "path": "a"}, "no such action"),
    ],
)
def test_a_bad_step_is_named_and_nothing_changes(agent, folder, step, cause):
    make_files(folder, FILES)
    before = snapshot(folder)
    error = agent.error("batch_changes", changes=[*STEPS.values(), step])
    assert f"step 7 ({step['action']} {step['path']})" in error
    assert cause in error
    assert snapshot(folder) == before
    assert agent.call("list_changes") == "No changes found"


def test_every_malformed_step_is_named_at_once(agent):
    error = agent.error("batch_changes", changes=[{"action": "move", "path": "a"}, {"action": "edit", "path": "b"}])
    assert "step 1 (move a): That action needs destination." in error
    assert "step 2 (edit b): That action needs newText and oldText." in error


def test_the_way_on_that_an_error_names_works_in_a_step(agent, other, folder):
    make_files(folder, FILES)
    agent.call("read_file", path="b")
    write(other, "b", "theirs")
    overwrite = {"action": "write", "path": "b", "content": "mine", "destination": ""}
    assert "force: true" in agent.error("batch_changes", changes=[overwrite])
    assert (folder / "b").read_text() == "theirs"
    replace = {"action": "edit", "path": "a", "oldText": "two", "newText": "2", "replaceAll": True}
    agent.call("batch_changes", changes=[overwrite | {"force": True}, replace])
    assert texts(folder) == FILES | {"a": "one 2 2\n", "b": "mine"}


def test_a_dry_run_lists_each_file(agent, folder):
    make_files(folder, FILES)
    steps = [*STEPS.values(), {"action": "move", "path": "d", "destination": "e"}]
    assert listed(agent.call("batch_changes", changes=steps, dryRun=True)) == [
        "changed  a  (+1 -1)",
        "deleted  c  (+0 -1)",
        "added  copy  (+1 -0)",
        "moved  d/x -> e/x",
        "added  folder  (folder)",
        "moved  b -> moved",
        "added  new  (+1 -0)",
    ]
    assert texts(folder) == FILES


def test_ten_thousand_steps_are_one_change_and_one_more_is_refused(agent, folder):
    steps = [{"action": "mkdir", "path": f"{number // 100}/{number}"} for number in range(10_001)]
    assert "10000" in agent.error("batch_changes", changes=steps).replace(",", "")
    agent.call("batch_changes", changes=steps[:-1])
    assert len(snapshot(folder)) == 10_100
    undo(agent)
    assert snapshot(folder) == {}


@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        ({"DISABLE_TOOLS": "write_file,move_file,create_directory"}, {"edit_file", "copy_file", "delete_file"}),
        (
            {"READ_ONLY": "true", "ALLOW_TOOLS": "batch_changes,write_file,move_file,create_directory"},
            {"write_file", "move_file", "create_directory"},
        ),
    ],
)
def test_each_step_obeys_the_policy_of_its_own_tool(tmp_path, settings, allowed):
    make_files(tmp_path, FILES)
    with Server(tmp_path, **settings) as server:
        agent = server.session()
        for tool in STEPS.keys() - allowed:
            assert f"may not use {tool}" in agent.error("batch_changes", changes=[STEPS[tool]])
        assert texts(tmp_path) == FILES
        assert "This is change" in agent.call("batch_changes", changes=[STEPS[tool] for tool in sorted(allowed)])


def test_a_read_only_token_can_review_and_cannot_change(tmp_path):
    tokens = [{"name": "reader", "token": "reader", "readOnly": True}]
    make_files(tmp_path, {"tokens.json": json.dumps(tokens)})
    with Server(tmp_path / "base", AUTH_TOKEN="admin", AUTH_TOKENS_FILE=tmp_path / "tokens.json") as server:
        number = write(server.session(token="admin"), "f", "x\n")
        reader = server.session(token="reader")
        assert "+x" in reader.call("show_diff", id=number)
        assert "read-only" in str(reader.reply("batch_changes", changes=[STEPS["write_file"]]))
        assert "read-only" in str(reader.reply("undo_change", id=number))
    assert texts(tmp_path / "base") == {"f": "x\n"}
