"""Diffs against `patch`, and how they are clipped."""

import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsmcp.adapters.filesystem.text import align
from fsmcp.adapters.filesystem.text.diff import MAX_DIFF_BYTES, Diff, compare
from tests.support import make_files, need

TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "\n", "é\r\n", "c", "\r", "x\ny\nz\n1\n2\n3\n4\n"]), max_size=25).map(
    lambda pieces: "".join(pieces).encode()
)


def patch(folder, diff):
    command = [need("patch"), "--binary", "--fuzz=0", "--force", "-p1"]
    done = subprocess.run(command, input=diff.text.encode(), cwd=folder, capture_output=True, check=True)
    assert b"offset" not in done.stdout


def numbered(count, word="line"):
    return [f"{word} {number}\n".encode() for number in range(count)]


@given(TEXTS, TEXTS)
def test_patch_turns_any_text_into_any_other(tmp_path, old, new):
    diff = compare(old, new, "a/f", "b/f")
    signs = [row[:1] for row in diff.text.split("\n")[2:]]
    assert diff[1:] == (signs.count("+"), signs.count("-"), False)
    (tmp_path / "f").write_bytes(old)
    patch(tmp_path, diff)
    assert (tmp_path / "f").read_bytes() == new


@given(TEXTS, TEXTS, st.integers(1, 6))
def test_aligning_in_small_windows_misses_no_change(monkeypatch, old, new, window):
    monkeypatch.setattr(align, "WINDOW_LINES", window)
    rebuilt, position = b"", 0
    for span in align.align(old, new):
        rebuilt += old[position : span.old_start]
        assert len(rebuilt) == span.new_start
        assert align.starts_line(old, span.old_start)
        rebuilt, position = rebuilt + new[span.new_start : span.new_end], span.old_end
    assert rebuilt + old[position:] == new


@pytest.mark.parametrize("name", ["my notes.txt", "ends in a space ", 'tab\tand "quote"', "żółw"])
def test_patch_makes_and_removes_files_of_any_name(tmp_path, name):
    patch(tmp_path, compare(b"", b"one\r\ntwo", "/dev/null", f"b/{name}"))
    assert (tmp_path / name).read_bytes() == b"one\r\ntwo"
    patch(tmp_path, compare(b"one\r\ntwo", b"", f"a/{name}", "/dev/null"))
    assert not list(tmp_path.iterdir())


def test_a_long_text_with_scattered_changes_and_large_blocks_gets_the_shortest_diff():
    old = numbered(60_000)
    new = list(old)
    for number in random.Random(1).sample(range(30_000), 500):
        new[number] = b"changed %d\n" % number
    del new[40_000:49_000]
    new[10_000:10_000] = numbered(7000, "new")
    diff = compare(b"".join(old), b"".join(new), "a/f", "b/f")
    assert diff[1:] == (7500, 9500, True)
    assert MAX_DIFF_BYTES - 100 < len(diff.text.encode()) <= MAX_DIFF_BYTES


def test_a_long_text_with_no_unique_line_is_aligned():
    old = [b"%d\n" % (number % 7) for number in range(30_000)]
    new = [b"changed\n" if number % 1000 == 5 else line for number, line in enumerate(old)]
    assert compare(b"".join(old), b"".join(new), "a/f", "b/f")[1:] == (30, 30, False)


def test_a_diff_is_exact_up_to_the_last_byte_of_its_room():
    old, new = ("é" * 5000 + "a\n").encode(), ("é" * 5000 + "b\n").encode()
    whole = compare(old, new, "a/f", "b/f")
    size = len(whole.text.encode())
    assert new.decode() in whole.text
    assert compare(old, new, "a/f", "b/f", size) == whole
    clipped = compare(old, new, "a/f", "b/f", size - 1)
    assert clipped[1:] == (1, 1, True)
    assert "éa\n+[… " in clipped.text
    assert clipped.text.endswith("éb\n")
    assert "\ufffd" not in clipped.text
    assert compare(old, new, "a/f", "b/f", 0) == Diff("", 1, 1, clipped=True)


@pytest.mark.parametrize("between", [" ", "\n"])
def test_every_change_in_a_long_line_is_shown(between):
    old = " ".join(f"w{number}" for number in range(100_000))
    new = old.replace(" w7 ", " first ").replace(" w50000 ", f" second{between}").replace(" w90000 w90001 ", " third ")
    context = "c" * 100_000 + "\n"
    diff = compare((context + old).encode(), (context + new).encode(), "a/f", "b/f")
    assert len(diff.text) < 3000
    for shown in ("w6 w7 w8", "w6 first w8", "w49999 w50000", "w49999 second", "w90001", "w89999 third w90002"):
        assert shown in diff.text


def test_one_character_in_a_huge_line_gives_a_small_diff(agent, folder):
    make_files(folder, {"f.json": "[" + "1234567," * 100_000 + '"price:5",' + "1234567," * 100_000 + "0]\n"})
    diff, note = agent.blocks("edit_file", path="f.json", edits=[{"oldText": "price:5", "newText": "price:6"}])
    assert len(diff) < 1000
    assert '567,"price:5",123' in diff
    assert '567,"price:6",123' in diff
    assert "clipped" in note
    assert "adds 1 line and removes 1" in note
