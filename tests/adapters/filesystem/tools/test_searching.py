import os
import random

import pytest

from tests import documents
from tests.support import Server, change_id, make_files, snapshot

TEXT = "name;price\nCafé;5€\nTea;3€\n"
SAVED = {
    "clean": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "cp1252": TEXT.encode("cp1252"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "no-final-newline": TEXT.rstrip().encode(),
}


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ({"query": "Café"}, "2:Café;5€"),
        ({"query": "Tea"}, "3:Tea;3€"),
        ({"query": "CAFÉ", "ignoreCase": True}, "2:Café;5€"),
        ({"query": "TEA", "ignoreCase": True}, "3:Tea;3€"),
        ({"query": "^name", "regex": True}, "1:name;price"),
        ({"query": r"3.$", "regex": True}, "3:Tea;3€"),
        ({"query": "price", "wholeWord": True}, "1:name;price"),
    ],
)
def test_a_file_is_found_however_it_was_saved(agent, folder, arguments, line):
    make_files(folder, SAVED)
    assert agent.blocks("search_content", **arguments)[0].split("\n") == [f"{name}:{line}" for name in sorted(SAVED)]


def test_a_replacement_keeps_how_each_file_was_saved(agent, folder):
    make_files(folder, SAVED)
    agent.call("replace_in_files", query="price\nCafé", replacement="cost\nThé")
    agent.call("replace_in_files", query=r"(\d)€$", replacement="€$1", regex=True)
    assert agent.call("read_file", path="utf-16") == "name;cost\nThé;€5\nTea;€3\n"
    agent.call("replace_in_files", query=r"€(?P<n>\d)", replacement=r"\g<n>€", regex=True)
    agent.call("replace_in_files", query=r"cost\nThé", replacement=r"price\nCafé", regex=True)
    assert {name: content for name, (_, content) in snapshot(folder).items()} == SAVED


def test_a_query_is_literal_and_whole_words_know_unicode(agent, folder):
    make_files(folder, {"f": "a.c\nabc\ncafé\ncaf\n"})
    assert agent.call("search_content", query="a.c") == "f:1:a.c"
    assert agent.call("search_content", query="caf", wholeWord=True) == "f:4:caf"
    assert agent.call("search_content", query="ca|caf", regex=True, wholeWord=True) == "f:4:caf"


def test_accents_are_found_however_they_are_composed(agent, folder):
    make_files(folder, {"f": "caf\u00e9\ncafe\u0301\ncafe\n"})
    for query in ("caf\u00e9", "cafe\u0301"):
        assert agent.call("search_content", query=query, wholeWord=True) == "f:1:caf\u00e9\nf:2:cafe\u0301"


def test_context_is_printed_as_grep_does(agent, folder):
    make_files(folder, {"f": "1\nx\n3\nx\n5\n6\n7\nx\n"})
    assert agent.call("search_content", query="x", context=1).split() == [
        *["f-1-1", "f:2:x", "f-3-3", "f:4:x", "f-5-5", "--", "f-7-7", "f:8:x"]
    ]
    text, note = agent.blocks("search_content", query="x", context=1, limit=2)
    assert text.endswith("f-5-5")
    assert "Cut at 2" in note


def test_a_long_line_is_clipped_around_its_match(agent, folder):
    make_files(folder, {"f": "é" * 3_000_000 + "needle" + "b" * 3_000_000 + "\nneedle\n"})
    assert agent.call("search_content", query="needle").split() == [f"f:1:…{'é' * 100}needle{'b' * 194}…", "f:2:needle"]
    assert agent.call("search_content", query="^b|é$", regex=True) == "No matches found"


def test_filters_choose_the_files(agent, folder):
    make_files(
        folder,
        dict.fromkeys(["a.py", "a.md", "t/b.py", "dist/c.py", ".git/d"], "x") | {".gitignore": "dist", "bin": b"x\0"},
    )
    (folder / "link.py").symlink_to("a.py")
    text, note = agent.blocks("search_content", query="x", include="*.py", excludePatterns=["t"])
    assert text == "a.py:1:x"
    assert ".git, dist" in note
    assert len(agent.blocks("search_content", query="x", includeIgnored=True)[0].split()) == 5
    assert "1 binary file" in agent.call("search_content", query="x")
    assert agent.blocks("search_content", query="x", include="t")[0] == "t/b.py:1:x"
    assert "No file matches include" in agent.call("search_content", query="x", include=".py")
    assert agent.call("search_content", query="x", path="dist/c.py") == "dist/c.py:1:x"
    assert "binary" in agent.error("search_content", query="x", path="bin")


def test_a_pattern_that_backtracks_elsewhere_ends_here(agent, folder):
    make_files(folder, {"f": "a" * 100_000 + "!"})
    assert agent.call("search_content", query="(a+)+$", regex=True) == "No matches found"


@pytest.mark.parametrize(
    ("query", "cause"), [("(", "not valid"), ("a(?=b)", "lookaround"), ("", "query"), (r"a\nb", "line by line")]
)
def test_a_bad_query_is_refused(agent, query, cause):
    assert cause in agent.error("search_content", query=query, regex=True)


def test_a_rename_takes_every_whole_word_as_one_change(agent, folder):
    make_files(folder, {f"m{n}.py": "Client(ClientParams)\nClient,Client my_Client\n" for n in range(5)})
    before = snapshot(folder)
    arguments = {"query": "Client", "replacement": "Peer", "wholeWord": True}
    assert "Would replace 15 matches in 5 files" in agent.call("replace_in_files", dryRun=True, **arguments)
    assert snapshot(folder) == before
    result = agent.call("replace_in_files", **arguments)
    assert "m4.py: 3" in result
    assert "+Peer,Peer my_Client" in result
    assert {content for _, content in snapshot(folder).values()} == {b"Peer(ClientParams)\nPeer,Peer my_Client\n"}
    agent.call("undo_change", id=change_id(result))
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("before", "query", "replacement", "regex", "after"),
    [
        ("pid=X;", "X", r"$$ $& \1", False, r"pid=$$ $& \1;"),
        ("a b", r"(a) (b)", r"\2 $1 ${2}x \$1 $5 ${HOME} \\", True, "b a bx $1 $5 ${HOME} \\"),
        ("a \n\nb\t\r\n", r"\s+$", "", True, "a\n\nb\r\n"),
        ("é\nb\n", "^", "# ", True, "# é\n# b\n"),
        ("é\nb", "$", ";", True, "é;\nb;"),
        ("é", r"^\C|\B\C", "-", True, "é"),
        ("a /* b\r\nc */ d", r"(?s)/\*.*?\*/", "", True, "a  d"),
        ("a\nb\n", r"\n", r"\r\n", True, "a\r\nb\r\n"),
        ("éxb", "x*", "-", True, "-é-b-"),
    ],
)
def test_replacements(agent, folder, before, query, replacement, regex, after):
    make_files(folder, {"f": before})
    agent.call("replace_in_files", query=query, replacement=replacement, regex=regex)
    assert (folder / "f").read_bytes() == after.encode()


def test_one_file_that_cannot_take_the_replacement_stops_all_of_it(agent, folder):
    make_files(folder, {"a": "Tea", "b": SAVED["cp1252"]})
    before = snapshot(folder)
    assert "because of b" in agent.error("replace_in_files", query="Tea", replacement="茶")
    assert "group 2" in agent.error("replace_in_files", query="(T)", replacement=r"\2", regex=True)
    assert snapshot(folder) == before


def test_a_replacement_leaves_binaries_and_documents_alone_and_says_so(agent, folder):
    make_files(folder, {"a.bin": b"Tea\0", "b.pdf": documents.pdf(["Tea"])})
    before = snapshot(folder)
    assert "a.bin, b.pdf" in agent.call("replace_in_files", query="Tea", replacement="x")
    assert snapshot(folder) == before


def test_a_match_is_found_wherever_it_falls_in_a_large_file(agent, folder):
    offsets = [edge + shift for edge in (2**18, 2**19 - 6, 2**20) for shift in (-6, -3, 0)]
    make_files(folder, {str(offset): "-\n" * (offset // 2) + "-" * (offset % 2) + "needle\n" for offset in offsets})
    found = [line.split(":")[:2] for line in agent.call("search_content", query="needle").splitlines()]
    assert sorted(found) == sorted([str(offset), str(offset // 2 + 1)] for offset in offsets)


def test_a_regex_that_is_slow_even_for_re2_stops_at_the_timeout(tmp_path):
    chance = random.Random(0)
    make_files(tmp_path, {"f": "".join("".join(chance.choices("ab", k=3000)) + "\n" for _ in range(100)) * 60})
    with Server(tmp_path, TOOL_TIMEOUT_SECONDS=0.3) as server:
        assert "TOOL_TIMEOUT" in server.session().error(
            "replace_in_files", query=r"a[ab]{999}\d", regex=True, replacement=""
        )
        # A stop waits for the tool's threads.
        assert server.stop() == 0


def test_a_path_with_brackets_is_a_pattern_for_itself(agent, folder):
    make_files(folder, {"app/[id]/page.tsx": "x", "app/page.tsx": "x"})
    assert agent.call("search_content", query="x", excludePatterns=["app/[id]/page.tsx"]) == "app/page.tsx:1:x"
    assert agent.call("search_content", query="x", include=["app/[id]/*"]) == "app/[id]/page.tsx:1:x"


def test_only_files_that_change_are_counted(agent, folder):
    make_files(folder, {"a": "Client", "b": "client"})
    assert "1 match in 1 file" in agent.call("replace_in_files", query="client", replacement="client", ignoreCase=True)
    assert "Nothing needed to change" in agent.call("replace_in_files", query="client", replacement="client")


@pytest.mark.parametrize(
    ("before", "query", "replacement", "after"),
    [
        ("a\r\nb\n", r"\r?\n", r"\r\n", "a\r\nb\r\n"),
        ("f(self) \n\nx\n", r"\(?self\)\s*$", ":", "f:\n\nx\n"),
        ("a\nb\n", r"\z", "end\\n", "a\nb\nend\n"),
        ("a\na\n", r"\Aa", "b", "b\na\n"),
    ],
)
def test_a_regex_about_line_ends_does_what_it_says(agent, folder, before, query, replacement, after):
    make_files(folder, {"f": before})
    agent.call("replace_in_files", query=query, replacement=replacement, regex=True)
    assert (folder / "f").read_bytes() == after.encode()


def test_a_search_for_line_ends_says_why_it_finds_none(agent, folder):
    make_files(folder, {"f": "a\r\n"})
    assert "counts as \\n" in agent.call("search_content", query=r"\r$", regex=True)


@pytest.mark.parametrize("filters", [{"excludePatterns": ["src/keep"]}, {"include": ["*.py", "!keep"]}])
def test_an_exclusion_is_read_as_meant(agent, folder, filters):
    make_files(folder, {"src/keep/a.py": "x", "src/b.py": "x"})
    assert agent.call("search_content", query="x", path="src", **filters) == "src/b.py:1:x"


def test_files_are_found_by_size_and_time_and_sorted(agent, folder):
    make_files(folder, {"a.txt": "x" * 2000, "b/c.txt": "x" * 3000, "d.txt": "x"})
    for name, day in (("a.txt", 3), ("b/c.txt", 1), ("d.txt", 2)):
        os.utime(folder / name, (0, day * 86400))

    def found(**arguments):
        return agent.blocks("search_files", **arguments)[0].splitlines()

    assert found(sortBy="name") == ["a.txt", "b", "b/c.txt", "d.txt"]
    assert found(sortBy="size") == ["b/c.txt", "a.txt", "d.txt"]
    assert found(sortBy="modified", limit=2) == ["a.txt", "d.txt"]
    assert "Cut at 2 matches" in agent.call("search_files", sortBy="modified", limit=2)
    assert found(minSize=2000) == found(minSize="2KB") == ["a.txt", "b/c.txt"]
    assert found(modifiedAfter="1970-01-03") == ["a.txt"]
    assert found(modifiedAfter="1970-01-03T00:30:00+01:00") == ["a.txt", "d.txt"]
    assert found(pattern="d.*", details=True) == ["d.txt  1 bytes  1970-01-03T00:00:00.000Z"]
    assert "modifiedAfter" in agent.error("search_files", modifiedAfter="yesterday")
    assert "minSize" in agent.error("search_files", minSize="2 heaps")


def test_duplicates_are_equal_in_every_byte(agent, folder):
    large = bytes(3_000_000)
    make_files(folder, {"a": large, "b/a": large, "c": large[:70_001] + b"x" + large[70_002:]})
    make_files(folder, {"d": "same", "e": "same", "f": "else"})
    assert agent.call("search_files", duplicates=True).splitlines() == [
        *["2 equal files of 3000000 bytes each:", "a", "b/a", "", "2 equal files of 4 bytes each:", "d", "e", ""],
        "Total: 2 groups, whose extra copies take 2.86 MB.",
    ]
    assert "not every duplicate" in agent.call("search_files", duplicates=True, limit=3)
    assert agent.call("search_files", duplicates=True, path="b") == "No duplicates found"


def test_a_search_gives_only_files_or_counts(agent, folder):
    make_files(folder, {"a.py": "ab ab\nno\nab\n", "b.txt": "ab", "c.txt": "no"})
    assert agent.call("search_content", query="ab", output="files") == "a.py\nb.txt"
    assert agent.call("search_content", pattern="ab", glob="*.txt", output="files") == "b.txt"
    counts, note = agent.blocks("search_content", query="ab", output="count", limit=1)
    assert counts == "a.py:3\nTotal: 4 matches on 3 lines in 2 files"
    assert "Cut at 1 file" in note


def test_each_match_on_a_very_long_line_is_counted_once(agent, folder):
    make_files(folder, {"a": ("needle" + "é" * 47) * 50_000 + "\nneedle"})
    assert agent.call("search_content", query="needle", output="count").endswith("50,001 matches on 2 lines in 1 file")
