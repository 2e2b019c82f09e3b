"""The three-way merge against a model, and where repeated lines leave room for doubt."""

import random

import pytest

from fsmcp.adapters.filesystem.text.merge import Collision, merge


def text(letters, end="\n"):
    """A line for each letter. A dot is a blank line."""
    return "".join(letter.strip(".") + end for letter in letters).encode()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("abc", "Abc", "aBc", "ABc"),
        ("abc", "aXbc", "aBc", "aXBc"),
        ("abc", "abXc", "ac", "aXc"),
        ("abcde", "aBcdE", "aBcde", "aBcdE"),
        ("abc", "ABc", "aBC", "ABC"),
        ("abc", "abcde", "a", "ade"),
        ("ab", "abc", "", "c"),
        ("ap", "app", "a", "ap"),
        ("a.b.", "a.b.c.", "a.", "a.c."),
        ("hab}", "Hab}c}", "ha", "Hac}"),
        ("a.f.z", "a.f.g.z", "a.z", "a.g.z"),
        ("a.f.z", "A.f.Z", "a.z", "A.Z"),
        ("xxxuxxx", "xxuxxx", "xxxuxxxx", "xxuxxxx"),
        ("xxab", "xab", "xaB", "xaB"),
    ],
)
def test_changes_to_different_lines_merge(base, ours, theirs, merged, end):
    assert merge(text(base, end), text(ours, end), text(theirs, end)) == text(merged, end)
    assert merge(text(base, end), text(theirs, end), text(ours, end)) == text(merged, end)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "lines"),
    [
        ("abc", "aXc", "aYc", [(2, 2)]),
        ("abc", "aXc", "ac", [(2, 2)]),
        ("abc", "ab", "abY", [(2, 2)]),
        ("abcd", "abXcd", "ad", [(3, 3)]),
        ("ab", "aXb", "aYb", [(2, 2)]),
        ("ab", "aXB", "aXb", [(2, 3)]),
        ("abcdef", "NaXYcdZf", "aBcdEf", [(3, 4), (7, 7)]),
        ("xx", "xy", "x", [(2, 2)]),
        ("xxu", "xyxu", "xu", [(2, 2)]),
        ("x" * 500, "x" * 400 + "y" + "x" * 100, "x" * 499, [(401, 401)]),
    ],
)
def test_a_collision_names_our_lines(base, ours, theirs, lines):
    with pytest.raises(Collision, match=f"lines? {lines[0][0]}") as caught:
        merge(text(base), text(ours), text(theirs))
    assert caught.value.lines == lines


def test_line_ends_are_kept_and_lines_never_run_together():
    assert merge(b"a\r\nb\nc", b"A\r\nb\nc", b"a\r\nb\r\nc") == b"A\r\nb\r\nc"
    assert merge(b"a\r\nb", b"a\r\nb\r\nc", b"a") == b"a\r\nc"
    with pytest.raises(Collision):
        merge(b"a\nb\n", b"a\nb\nc\n", b"a\nb")


def test_a_block_too_large_to_align_twice_merges_if_no_line_repeats():
    block = b"".join(b"%d\n" % number for number in range(20_000))
    assert merge(b"a\n" + block + b"z\n", b"A\n" + block + b"z\n", b"a\nz\n") == b"A\nz\n"


def random_edits(rng, size, side):
    """Each is a start, an end and new lines. An untouched line lies between any two."""
    edits, start = [], rng.randint(0, 6)
    while start <= size:
        end = min(size, start + rng.randint(0, 3))
        count = rng.randint(1 if end == start else 0, 3)
        edits.append((start, end, [f"{side} {start} {number}\n".encode() for number in range(count)]))
        start = end + rng.randint(1, 12)
    return edits


def applied(lines, edits):
    lines = list(lines)
    for start, end, new in sorted(edits, reverse=True):
        lines[start:end] = new
    return b"".join(lines)


def clash(one, other):
    overlap = one[0] < other[1] and other[0] < one[1]
    both_delete = not one[2] and not other[2]
    return one != other and not both_delete and (overlap or one[:2] == other[:2])


def test_unique_lines_merge_as_the_model_says():
    rng, outcomes = random.Random(7), []
    for _ in range(2000):
        lines = [b"%d%b" % (number, rng.choice([b"\n", b"\r\n"])) for number in range(rng.randint(0, 20))]
        ours, theirs = random_edits(rng, len(lines), "ours"), random_edits(rng, len(lines), "theirs")
        if ours and rng.random() < 0.3:
            same = rng.choice(ours)
            theirs = [same, *(edit for edit in theirs if edit[1] < same[0] or edit[0] > same[1])]
        texts = b"".join(lines), applied(lines, ours), applied(lines, theirs)
        outcomes.append(any(clash(one, other) for one in ours for other in theirs))
        if outcomes[-1]:
            with pytest.raises(Collision):
                merge(*texts)
            continue
        edits = ours + [edit for edit in theirs if edit not in ours]
        gone = {number for start, end, _ in edits for number in range(start, end)}
        expected = b""
        for number, line in enumerate([*lines, b""]):
            expected += b"".join(b"".join(new) for start, _, new in sorted(edits) if start == number)
            expected += b"" if number in gone else line
        assert merge(*texts) == expected
    assert 400 < sum(outcomes) < 1600
