"""The text code against simple models of it, and against `patch`."""

import fnmatch
import itertools
import re
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsmcp.adapters.filesystem.content import ranges, reader
from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.search import lines as line_search
from fsmcp.adapters.filesystem.store.api import UNATTENDED
from fsmcp.adapters.filesystem.text.diff import unified_diff
from fsmcp.adapters.filesystem.text.edits import apply_edit
from fsmcp.adapters.filesystem.text.gitignore import parse_gitignore
from fsmcp.adapters.filesystem.text.globs import Globs
from fsmcp.adapters.filesystem.text.query import Query
from fsmcp.adapters.filesystem.text.revision import Revision
from tests.support import make_files, need


def made_of(*pieces, most=40, least=0):
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=most).map("".join)


TEXTS = made_of("a", "b", "é", "😀", " ", "\n", "\n", "\r\n", "x\ny\nz\n")
SHORT = made_of("a", "b", "é", " ", "\n", most=4)
EDITS = st.lists(st.tuples(SHORT, SHORT, st.booleans()), min_size=1, max_size=5)
CODECS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
SYNTAX = made_of(*"ab*?[]{}!^-,./\\$()|+1é\n\0 ", "**", "..", r"\g<", "[:alpha:]", most=12)


def edited(text, edits):
    revision = Revision(text.encode())
    for old, new, everywhere in edits:
        with suppress(FileError):
            apply_edit(revision, old.encode(), new.encode(), replace_all=everywhere)
    return revision


def reader_of(data, block=None):
    """With `block`, reads come back short, so that lines and characters straddle them."""

    def read(offset, length):
        return data[offset : offset + (min(length, block) if block and length != reader.HEAD_BYTES else length)]

    return reader.TextReader(read, len(data), UNATTENDED, "f")


@given(TEXTS, SHORT.filter(bool), SHORT)
def test_an_edit_is_a_plain_replacement_once_line_ends_are_set_aside(text, old, new):
    flat = text.replace("\r\n", "\n")
    if old in flat:
        content = edited(text, [(old, new, True)]).content.decode()
        assert content.replace("\r\n", "\n") == flat.replace(old, new)
        if "\n" not in old + new:
            assert content == text.replace(old, new)
        if "\n" in text and flat.count("\n") == text.count("\r\n"):
            assert content == flat.replace(old, new).replace("\n", "\r\n")


@given(TEXTS, EDITS)
def test_patch_applies_every_diff(tmp_path, text, edits):
    revision = edited(text, edits)
    diff, _, _, clipped = unified_diff(revision, "f", 10**6)
    assert not clipped
    assert bool(diff) == (revision.content != revision.original)
    if diff:
        (tmp_path / "f").write_bytes(revision.original)
        command = [need("patch"), "--binary", "--fuzz=0", "--force", "f"]
        output = subprocess.run(command, input=diff.encode(), cwd=tmp_path, capture_output=True).stdout
        assert output == b"patching file f\n"
        assert (tmp_path / "f").read_bytes() == revision.content


@given(TEXTS, st.sampled_from([1, 700]), CODECS, st.integers(1, 30), st.integers(0, 9000), st.integers(500, 5000))
def test_ranges_are_slices_of_the_lines(text, times, codec, first, count, block):
    text *= times
    lines, data = re.findall(r"[^\n]*\n|[^\n]+", text), text.encode(codec)
    source = reader_of(data, block)
    assert ranges.count_lines(source) == len(lines)
    assert source.decode(ranges.lines_from(source, first, count, 10**7)) == "".join(lines[first - 1 :][:count])
    assert source.decode(ranges.last_lines(source, count, 10**7)) == "".join(lines[-count:] if count else [])


@given(
    TEXTS,
    CODECS,
    st.sampled_from(["a", "é", "^b", "a$", "^$", "x|😀", "a*"]),
    st.integers(0, 2),
    st.integers(2000, 5000),
)
def test_a_search_finds_the_lines_that_a_simple_one_does(text, codec, pattern, context, block):
    text = "-\n" * 4500 + text + "-\n" * (block % 7) + text * 60
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    hits = {number for number, line in enumerate(lines, 1) if re.search(pattern, line)}
    near = {n + d for n in hits for d in range(-context, context + 1) if 0 < n + d <= len(lines)}
    query = Query(pattern, regex=pattern not in "aé", ignore_case=False, whole_word=False, across_lines=False)
    found = list(line_search.matching_lines(reader_of(text.encode(codec), block), query, context))
    assert [(line.number, line.matches) for line in found] == [(number, number in hits) for number in sorted(near)]
    assert all(line.text == lines[line.number - 1] for line in found if len(lines[line.number - 1]) <= 300)


@given(made_of("a", "B", "*", "?", "[ab]", "[!a]", ".", most=6, least=1), st.lists(made_of(*"aAbc.é", most=5, least=1)))
def test_name_patterns_agree_with_fnmatch(pattern, names):
    assert Globs([pattern]).select("x/", names) == [n for n in names if fnmatch.fnmatchcase(n.lower(), pattern.lower())]


@given(SYNTAX, SYNTAX)
@pytest.mark.parametrize("parser", ["glob", "gitignore", "regex"])
def test_any_pattern_gives_an_answer_or_a_clear_error(parser, pattern, other):
    with suppress(FileError):
        if parser == "glob":
            names = ["a", "b.é", "\udcff\n"]
            assert set(Globs([pattern], bare_words=True).select("d/", names)) <= set(names)
        elif parser == "gitignore":
            assert parse_gitignore(f"{pattern}\nb").verdicts("a/", ["b"], are_folders=False) == {"b": True}
        else:
            query = Query(pattern, regex=True, ignore_case=True, whole_word=len(other) % 2, across_lines=True)
            revision = Revision("ab é\r\n1-b".encode())
            revision.replace(list(query.replacements(revision.flat, query.template(other))))
            assert revision.content.decode().encode() == revision.content


IGNORE_RULES = st.lists(
    st.tuples(
        st.sampled_from(["", "!"]),
        made_of("a", "b", "*", "?", "/", "[!a]", "[[:alpha:]]", "/**/", " ", least=1, most=4),
    ).map("".join),
    max_size=4,
).map("\n".join)


@given(IGNORE_RULES)
def test_ignore_rules_agree_with_git(tmp_path, rules):
    paths = ["ab", "a/a", "a/ab", "a/b/a", "a/b/b", "b/b", "b/a/b", "b/a/bb"]
    if not (tmp_path / ".git").exists():
        make_files(tmp_path, dict.fromkeys(paths, ""))
        subprocess.run([need("git"), "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / ".gitignore").write_text(rules)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=tmp_path, text=True).split()

    def is_ignored(path, is_folder=False):
        folder, slash, name = path.rpartition("/")
        verdict = parse_gitignore(rules).verdicts(folder + slash, [name], are_folders=is_folder).get(name)
        return verdict or (folder and is_ignored(folder, True))

    assert {path for path in paths if not is_ignored(path)} == set(listed) - {".gitignore"}


REGEXES = made_of(
    *"abkS.|()*+?^$é",
    "(?i)",
    "(?:",
    "(?i:",
    "{0}",
    "{1,2}",
    "{",
    "[ab]",
    "[]|]",
    r"\.",
    r"\x61",
    r"\141",
    r"\pL",
    r"\b",
    "ab",
    most=7,
    least=1,
)


@settings(max_examples=1000)
@given(REGEXES, st.booleans(), st.booleans())
def test_needles_never_rule_out_a_match(pattern, regex, ignore_case):
    with suppress(FileError):
        query = Query(pattern, regex=regex, ignore_case=ignore_case, whole_word=False, across_lines=False)
        for letters in itertools.chain(
            *(itertools.product("aBbk\u212aſ.é", repeat=length) for length in range(4)), [pattern]
        ):
            text = "".join(letters).encode()
            assert query.needles.allow(text) or not query.find(text)
