"""Diffs and old versions."""

import json
import os
import shutil
import time

import pytest

from tests.adapters.filesystem.history.rig import (
    LINES,
    append,
    copy,
    delete,
    edit,
    files,
    listed,
    move,
    patch,
    undo,
    write,
)
from tests.documents import pdf
from tests.support import Server, b64, change_id, make_files, snapshot

START = {
    "a": LINES,
    "b": "bee\n",
    "empty": "",
    "crlf": "one\r\ntwo\r\n",
    "bom": "\ufeffone\ntwo\n",
    "unended": "one\ntwo",
    "a name with spaces": "one\n",
    'quote"é': "one\n",
    "d/x": "x\n",
    "d/s/y y": "y\n",
}
CHANGES = {
    "an edit": lambda agent: edit(agent, "a", "line 3\n", "three\n"),
    "a move": lambda agent: move(agent, "a", "new/place"),
    "a move and an edit": lambda agent: (move(agent, "a", "c"), edit(agent, "c", "line 3\n", "")),
    "a swap": lambda agent: (move(agent, "a", "t"), move(agent, "b", "a"), move(agent, "t", "b")),
    "a move over a file": lambda agent: move(agent, "a", "b", overwrite=True),
    "a new file at a freed name": lambda agent: (move(agent, "a", "c"), write(agent, "a", "new\n")),
    "a moved folder": lambda agent: (move(agent, "d", "e f"), append(agent, "e f/s/y y", "more\n")),
    "a copied folder": lambda agent: copy(agent, "d", "e"),
    "a deleted folder": lambda agent: delete(agent, "d"),
    "empty files": lambda agent: (write(agent, "new", ""), delete(agent, "empty"), write(agent, "b", "")),
    "an empty file is filled": lambda agent: write(agent, "empty", "full\n"),
    "an empty file is moved": lambda agent: move(agent, "empty", "still empty"),
    "CRLF": lambda agent: (edit(agent, "crlf", "one", "1"), append(agent, "crlf", "three\n")),
    "a byte order mark": lambda agent: (edit(agent, "bom", "one", "1"), copy(agent, "bom", "bom2")),
    "no final line end": lambda agent: (edit(agent, "unended", "two", "2"), write(agent, "b", "bee")),
    "spaces": lambda agent: (append(agent, "a name with spaces", "2\n"), write(agent, "another one", "x\n")),
    "odd names": lambda agent: (move(agent, 'quote"é', "it's é"), delete(agent, "a name with spaces")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_diff_applies_with_patch(agent, folder, tmp_path, name):
    make_files(folder, START)
    twin = shutil.copytree(folder, tmp_path / "twin")
    CHANGES[name](agent)
    patch(twin, agent.call("show_diff"))
    assert files(twin) == files(folder)


@pytest.mark.parametrize("name", ["t\tb", "line\nbreak", "caf\udce9", "a\\b \x7f"])
def test_the_diff_of_a_name_that_cannot_be_shown_applies_with_patch(agent, folder, tmp_path, name):
    make_files(folder, {f"d/{name}": "old\n", f"gone/{name}": "old\n"})
    twin = shutil.copytree(folder, tmp_path / "twin")
    agent.call("replace_in_files", path="d", query="old", replacement="new")
    delete(agent, "gone")
    patch(twin, agent.call("show_diff"))
    assert files(twin) == files(folder)


def test_what_patch_cannot_do_is_told(agent, folder):
    make_files(folder, START)
    delete(agent, "b")
    write(agent, "b/c", "c\n")
    assert "in place of a folder, or the reverse, as here: b." in agent.call("show_diff")


def test_the_net_effect_leaves_out_what_came_to_nothing(agent, folder):
    make_files(folder, {"a": "a\n", "b": "b\n", "c": "c\n", "d/x": "x\n"})
    write(agent, "scratch/notes", "temporary\n")
    delete(agent, "scratch")
    write(agent, "a", "other\n")
    write(agent, "a", "a\n")
    undo(agent, id=delete(agent, "d"))
    move(agent, "b", "t")
    move(agent, "t", "e")
    delete(agent, "c")
    agent.call("create_directory", path="new")
    text = agent.call("show_diff", summary=True)
    assert text.splitlines()[0].endswith("1 added, 1 moved, 1 deleted; 0 lines added and 1 removed.")
    assert text.splitlines()[1:] == ["deleted  c  (+0 -1)", "moved  b -> e", "added  new  (folder)"]
    assert listed(agent.call("show_diff", path="b")) == ["moved  b -> e"]


def test_a_run_that_was_undone_has_no_net_effect(agent, folder):
    make_files(folder, {"a": "a\n", "b": "b\n"})
    write(agent, "a", "edited\n")
    move(agent, "a", "b", overwrite=True)
    undo(agent, run="current")
    assert agent.call("show_diff").endswith(": nothing.")


def test_a_runs_diff_leaves_out_the_edits_of_others(agent, other, folder):
    make_files(folder, {"f": LINES})
    edit(agent, "f", "line 2\n", "mine\n")
    theirs = edit(other, "f", "line 10\n", "theirs\n")
    edit(agent, "f", "line 19\n", "mine too\n")
    (folder / "f").write_text("a person's\n")
    changed = [line for line in agent.call("show_diff").splitlines() if line.startswith(("-l", "+m", "+t", "+a"))]
    assert changed == ["-line 2", "+mine", "-line 19", "+mine too"]
    assert "-line 10\n+theirs\n" in agent.call("show_diff", id=theirs)


def test_a_folder_that_is_moved_very_often(agent, folder):
    make_files(folder, {"d0/a": "a\n"})
    for number in range(600):
        move(agent, f"d{number % 7}", f"d{(number + 1) % 7}")
    assert listed(agent.call("show_diff")) == ["moved  d0/a -> d5/a"]


def test_documents_are_compared_as_text_and_other_bytes_by_size(agent, folder):
    make_files(folder, {"terms.pdf": pdf(["Pay within 30 days"]), "blob": b"\0\1"})
    number = write(agent, "terms.pdf", b64(pdf(["Pay within 90 days"])), encoding="base64")
    write(agent, "blob", b64(b"\0\2"), encoding="base64")
    text = agent.call("show_diff")
    assert listed(text) == ["changed  blob  (not compared as text, 2 B)", "changed  terms.pdf  (+1 -1)"]
    assert "-Pay within 30 days\n+Pay within 90 days\n" in text
    assert "30 days" in agent.call("read_file", path="terms.pdf", before=number)


def test_a_long_diff_is_clipped_and_its_counts_are_whole(agent):
    for name in "abc":
        write(agent, name, "".join(f"line {number}\n" for number in range(5000)))
    text, notes = agent.blocks("show_diff")
    assert "15,000 lines added" in text
    assert listed(text) == [f"added  {name}  (+5,000 -0)" for name in "abc"]
    assert 60_000 < len(text[text.index("--- ") :]) <= 64 * 1024
    assert "clipped" in notes
    assert agent.call("show_diff", path="c").endswith("+line 4999\n")


def test_every_old_version_can_be_read_whatever_came_after(agent, folder):
    make_files(folder, {"d/f": "0\n"})
    versions = {write(agent, "d/f", "1\n"): ("d/f", "0\n"), append(agent, "d/f", "2\n"): ("d/f", "1\n")}
    versions[move(agent, "d", "e")] = "d/f", "1\n2\n"
    appended = append(agent, "e/f", "3\n")
    versions[appended] = "e/f", "1\n2\n"
    versions[undo(agent, id=appended)] = "e/f", "1\n2\n3\n"
    versions[move(agent, "e/f", "e/g")] = "e/f", "1\n2\n"
    versions[delete(agent, "e")] = "e/g", "1\n2\n"
    for number, (path, expected) in versions.items():
        assert agent.call("read_file", path=path, before=number) == expected
        assert agent.call("read_file", path="e/g", before=number) == expected
    assert snapshot(folder) == {}


def test_a_large_log_is_read_as_it_was_before_appends(agent, folder):
    make_files(folder, {"log": "old line\n" * 300_000})
    first, second = append(agent, "log", "first\n"), append(agent, "log", "second\n")
    assert agent.call("read_file", path="log", before=first, tail=1) == "old line\n"
    assert agent.call("read_file", path="log", before=second, tail=1) == "first\n"


def test_an_old_version_is_never_guessed(agent, folder):
    make_files(folder, {"untouched": "u", "edited": "e", "d/x": "x"})
    number = write(agent, "new", "n")
    assert agent.call("read_file", path="untouched", before=number) == "u"
    assert f"change {number} made it" in agent.error("read_file", path="new", before=number)
    assert "not a file" in agent.error("read_file", path="d", before=number)
    assert "No such change" in agent.error("read_file", path="new", before=10**9)
    deleted = delete(agent, "d")
    make_files(folder, {"d/x": "y"})
    assert agent.call("read_file", path="d/x", before=deleted) == "x"
    time.sleep(0.1)
    (folder / "edited").write_text("later")
    assert "Another program has written edited" in agent.error("read_file", path="edited", before=number)


def test_a_file_that_came_with_its_folders_move_has_no_old_version(agent, folder):
    make_files(folder, {"d/a": "a"})
    steps = [{"action": "move", "path": "d", "destination": "e"}, {"action": "write", "path": "e/n", "content": "n"}]
    number = change_id(agent.call("batch_changes", changes=steps))
    assert agent.call("read_file", path="d/a", before=number) == "a"
    assert "was not a file" in agent.error("read_file", path="d/n", before=number)


def test_reading_an_old_version_does_not_count_as_reading_the_file(agent, other, folder):
    make_files(folder, {"f": "0"})
    agent.call("read_file", path="f")
    agent.call("read_file", path="f", before=write(other, "f", "1"))
    assert "changed since you last read it" in agent.error("write_file", path="f", content="2")


def test_nothing_of_the_history_crosses_a_workspace(tmp_path):
    tokens = [{"name": name, "token": name, "workspace": name} for name in ("a", "ab")]
    make_files(tmp_path, {"tokens.json": json.dumps(tokens)})
    with Server(tmp_path / "base", AUTH_TOKEN="admin", AUTH_TOKENS_FILE=tmp_path / "tokens.json") as server:
        owner, neighbour = server.session(token="ab", x_run="secret-run"), server.session(token="a", x_run="mine")
        admin = server.session(token="admin", x_run="secret-admin")
        own = write(neighbour, "f", "own\n")
        numbers = [write(owner, "f", "secret 1\n"), write(owner, "f", "secret 2\n"), write(owner, "secret", "x")]
        steps = [{"action": "write", "path": path, "content": "plain\n"} for path in ("a/g", "ab/f")]
        numbers.append(change_id(admin.call("batch_changes", changes=steps)))
        numbers.append(undo(admin, since=own))
        os.symlink("../ab", server.base / "a/link")
        choices = [{"since": "1"}, {"run": "mine"}, *({"id": number} for number in numbers)]
        replies = [neighbour.reply(tool, **choice) for choice in choices for tool in ("list_changes", "show_diff")]
        replies += [neighbour.reply("undo_change", dryRun=True, force=True, **choice) for choice in choices]
        for path in ("f", "../ab/f", "link/f"):
            replies += [neighbour.reply("read_file", path=path, before=number) for number in (own, *numbers)]
        assert "+own" in str(replies)
        assert "secret" not in str(replies)
        assert neighbour.call("list_changes", run="secret-run") == "No changes found"
        assert "+secret 2" in owner.call("show_diff")


def test_a_caller_who_may_not_read_files_gets_no_diff(tmp_path):
    make_files(tmp_path, {"f": "secret\n", "g": "secret\n"})
    with Server(tmp_path, DISABLE_TOOLS="read_file") as server:
        agent = server.session()
        delete(agent, "f")
        for text in (
            agent.call("show_diff"),
            agent.call("undo_change", dryRun=True),
            agent.call("batch_changes", changes=[{"action": "delete", "path": "g"}], dryRun=True),
        ):
            assert len(listed(text)) == 1
            assert "secret" not in text
            assert "may not use read_file" in text
