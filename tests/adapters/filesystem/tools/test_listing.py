import json
import os
import subprocess

import pytest

from tests.support import make_files, need

PROJECT = dict.fromkeys(["top.py", "README.md", "sub/x.py", "sub/X.TS", "sub/deep/z.tsx", "sub/node_modules/y.py"], "")


def test_a_listing_is_sorted_and_paged(agent, folder):
    make_files(folder, {"b": "12345", "a/x": "", "c": "1" * 2048})
    (folder / "d").symlink_to("a")
    assert agent.blocks("list_directory", path="/") == ["[DIR] a\n[FILE] b\n[FILE] c\n[DIR] d"]
    page, note = agent.blocks("list_directory", path="", offset=1, limit=1)
    assert page == "[FILE] b"
    assert "offset: 2" in note
    lines = agent.call("list_directory_with_sizes", path=".", sortBy="size").splitlines()
    assert [line.split() for line in lines[:2]] == [["[FILE]", "c", "2.00", "KB"], ["[FILE]", "b", "5", "B"]]
    assert lines[-2:] == ["Total: 2 files, 2 directories", "Combined size: 2.00 KB"]


def test_a_large_folder_is_cut_at_the_default_limit_and_stays_sorted(agent, folder):
    make_files(folder, {f"{n:05}": "" for n in range(9000)})
    page, note = agent.blocks("list_directory", path=".", offset=6500)
    assert page.splitlines() == [f"[FILE] {n:05}" for n in range(6500, 8500)]
    assert "of 9000" in note


def test_a_tree_names_ignored_folders_without_entering_them(agent, folder):
    make_files(folder, PROJECT | {".gitignore": "node_modules/\n*.md\n", ".git/HEAD": ""})
    text, note = agent.blocks("tree", excludePatterns="deep")
    assert text.splitlines() == [
        *["./", "  .git/ (ignored)", "  .gitignore", "  sub/"],
        *["    X.TS", "    node_modules/ (ignored)", "    x.py", "  top.py"],
    ]
    assert "includeIgnored" in note
    assert "y.py" in agent.call("tree", includeIgnored=True)
    assert "y.py" in agent.call("tree", path="sub/node_modules")
    assert "y.py" in agent.call("directory_tree", path=".")


def test_trees_fill_level_by_level(agent, folder):
    make_files(folder, {"a/a/a/a": "", "a/b": "", "z/z": ""})
    text, note = agent.blocks("directory_tree", path=".", limit=5)
    inner = [{"name": "a", "type": "directory"}, {"name": "b", "type": "file"}]
    assert json.loads(text) == [
        {"name": "a", "type": "directory", "children": inner},
        {"name": "z", "type": "directory", "children": [{"name": "z", "type": "file"}]},
    ]
    assert "Cut at 5" in note
    assert agent.blocks("tree", depth=1)[0] == "./\n  a/\n  z/"


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "*.py"}, "top.py sub/x.py sub/node_modules/y.py"),
        ({"pattern": "**/*.py"}, "top.py sub/x.py sub/node_modules/y.py"),
        ({"pattern": "*.py", "excludePatterns": ["node_modules"]}, "top.py sub/x.py"),
        ({"pattern": "*.py", "excludePatterns": ["**/node_modules/**"]}, "top.py sub/x.py"),
        ({"pattern": "*.{ts,tsx}"}, "sub/X.TS sub/deep/z.tsx"),
        ({"pattern": "sub/*"}, "sub/X.TS sub/x.py sub/deep sub/node_modules"),
        ({"pattern": "./*.py"}, "top.py"),
        ({"pattern": "sub/**/z.*"}, "sub/deep/z.tsx"),
        ({"pattern": "deep/*", "path": "sub"}, "sub/deep/z.tsx"),
        ({"pattern": "[!y].p?"}, "sub/x.py"),
        ({"pattern": "[w-y].py"}, "sub/x.py sub/node_modules/y.py"),
        ({"pattern": "read"}, "README.md"),
        ({"pattern": "sub"}, "sub"),
        ({"pattern": "d*/"}, "sub/deep"),
    ],
)
def test_patterns(agent, folder, arguments, found):
    make_files(folder, PROJECT)
    assert sorted(agent.call("search_files", **{"path": "."} | arguments).splitlines()) == sorted(found.split())


def test_a_name_search_tells_of_no_match_a_cut_and_a_bad_pattern(agent, folder):
    make_files(folder, PROJECT)
    assert agent.call("search_files", path=".", pattern="*.rs") == "No matches found"
    assert "Cut at 2" in agent.blocks("search_files", path=".", pattern="*.py", limit=2)[1]
    assert "not valid" in agent.error("search_files", path=".", pattern="[z-a]")
    assert "braces" in agent.error("search_files", path=".", pattern="{a,b}" * 40)
    assert "braces" in agent.error("search_files", path=".", pattern="{1..99999999999}")


def test_every_path_in_a_result_works_as_an_argument(agent, folder):
    names = [b"a b", b"line\nbreak", b"caf\xe9", b"back\\slash", b"[x]", b" lead", "cafe\u0301".encode(), b"\xff" * 255]
    for number, name in enumerate(names):
        make_files(folder, {os.fsdecode(b"d\xff/" + name): f"needle {number}"})
    found = agent.call("search_files", path=".", pattern="*/*").split("\n")
    searched = [line.rpartition(":1:")[0] for line in agent.call("search_content", query="needle").split("\n")]
    listed = ["d\\xff/" + line[7:] for line in agent.call("list_directory", path="d\\xff").split("\n")]
    assert found == searched == listed
    assert sorted(agent.call("read_file", path=path) for path in found) == [f"needle {n}" for n in range(len(names))]


def test_ignore_rules_agree_with_git(agent, folder):
    rules = {
        ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/build\r\ncache/\r\n[z-a]\r\ndocs/**/*.tmp\r\n\\#x\r\n",
        "sub/.gitignore": "!*.log\nlocal\n",
        "only/.gitignore": "*\n!*/\n!*.py\n",
    }
    names = ["a.log", "keep.log", "build/a", "sub/build/a", "sub/b.log", "sub/local", "local", "x/cache/a", "y/cache"]
    names += ["docs/a/b.tmp", "b.tmp", "#x", "only/a.py", "only/a.txt", "only/d/b.py", "only/d/b.txt"]
    make_files(folder, rules | dict.fromkeys(names, "needle"))
    subprocess.run([need("git"), "init", "-q"], cwd=folder, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, text=True).split()
    for path in (".", "sub", "only/d"):
        found = agent.blocks("search_content", query="needle", path=path)[0].replace(":1:needle", "").split()
        assert sorted(found) == sorted(n for n in listed if n in names and n.startswith(path.strip(".")))


@pytest.mark.parametrize("filler", ["# a comment\n" * 30_000, "a\n!b\n" * 3000], ids=["in bytes", "once compiled"])
def test_a_gitignore_that_is_too_large_is_told(agent, folder, filler):
    make_files(folder, {".gitignore": f"early\n{filler}late\n", "early": "needle", "late": "needle"})
    found = agent.call("search_content", query="needle")
    assert "late:1:needle" in found
    assert "early:1:needle" not in found
    assert "later rules were not applied: .gitignore" in found
    make_files(folder, {".gitignore": "early\n"})
    assert "not applied" not in agent.call("search_content", query="needle")
