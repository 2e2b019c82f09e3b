"""Each tool that the reference server also has, one call at a time, and content search beside ripgrep."""

import itertools
import json
import re
import statistics
import subprocess
import time
from functools import partial
from typing import NamedTuple

from benchmarks import inputs, report, servers
from benchmarks.clients import HttpClient

ALL = 10**6


class Case(NamedTuple):
    name: str
    tool: str
    arguments: object
    """Or a function that gives the next call's."""
    answer: object = str
    """Reduces a result to what both servers must agree on."""
    target: float | None = None
    ours: dict | None = None
    """Arguments that only fsmcp has."""


def tree_names(text):
    def paths(nodes, prefix):
        for node in nodes:
            yield prefix + node["name"], node["type"]
            yield from paths(node.get("children", ()), f"{prefix}{node['name']}/")

    return sorted(paths(json.loads(text), ""))


def cases(base):
    for size, name in ((4096, "4k"), (2**20, "1m")):
        inputs.write(base / f"{name}.txt", inputs.text(size))
        inputs.write(base / f"edit-{name}.txt", inputs.editable(size))
    (base / "image.png").write_bytes(inputs.picture(2**20))
    for number in range(2000):
        inputs.write(base / f"wide/file-{number}.txt", "x" * (2 * number + 1))
    inputs.write(base / "move-0", "")
    many = [
        str(path.relative_to(base)) for path in sorted((base / "python").glob("*.py")) if path.stat().st_size < 20_000
    ]
    counter, moves, moved, made = (itertools.count() for _ in range(4))

    def edit(name):
        marks = inputs.MARK, inputs.MARK.replace("0", "1")
        turns = itertools.cycle([marks, marks[::-1]])

        def arguments():
            old, new = next(turns)
            return {"path": name, "edits": [{"oldText": old, "newText": new}]}

        return arguments

    def move():
        turn = next(moves)
        return {"source": f"move-{turn % 2}", "destination": f"move-{(turn + 1) % 2}"}

    def write(size):
        return {"path": f"write-{size}.txt", "content": inputs.text(size)}

    def changed_lines(text):
        return re.findall(r"^[-+]#.*:", text, re.MULTILINE)

    def found(text):
        return sorted(line.removeprefix(f"{base}/") for line in text.splitlines())

    def listed(text):
        return sorted(line.split() for line in text.splitlines() if line.startswith("["))

    def holds(size):
        def take(_):
            content = (path := base / f"write-{size}.txt").read_text()
            path.write_text("")
            return content

        return take

    yield Case("Read 4 KB", "read_text_file", {"path": "4k.txt"}, target=1)
    yield Case("Read 1 MB", "read_text_file", {"path": "1m.txt"}, target=5)
    yield Case("Read 50 files", "read_multiple_files", {"paths": many[:50]}, target=2)
    # The reference counts the nothing after the last line end as a line.
    yield Case(
        "Tail of 1 MB", "read_text_file", {"path": "1m.txt", "tail": 20}, lambda t: t.rstrip().split("\n")[-15:], 1
    )
    yield Case("One edit in 1 MB", "edit_file", edit("edit-1m.txt"), changed_lines, 3)
    yield Case("Write 4 KB", "write_file", write(4096), holds(4096), 1)
    yield Case("List 2,000 entries", "list_directory", {"path": "wide"}, listed, 1)
    yield Case("List 2,000 entries with sizes", "list_directory_with_sizes", {"path": "wide"}, listed, 1)
    for tree, pattern in (("node", "**/*.json"), ("python", "**/test_*.py")):
        yield Case(f"`directory_tree`, {tree}", "directory_tree", {"path": tree}, tree_names, 5, {"limit": ALL})
        yield Case(
            f"`search_files`, {tree}", "search_files", {"path": tree, "pattern": pattern}, found, 10, {"limit": ALL}
        )
    yield Case("One edit in 4 KB", "edit_file", edit("edit-4k.txt"), changed_lines, 1)
    yield Case("Write 1 MB", "write_file", write(2**20), holds(2**20))
    yield Case("Read a 1 MB image", "read_media_file", {"path": "image.png"})
    yield Case("`get_file_info`", "get_file_info", {"path": "4k.txt"}, lambda text: text.split("\n")[0])
    yield Case("`move_file`", "move_file", move, lambda _: (base / f"move-{(next(moved) + 1) % 2}").exists(), 1)
    yield Case(
        "`create_directory`",
        "create_directory",
        lambda: {"path": f"made/{next(counter)}"},
        lambda _: (base / f"made/{next(made)}").is_dir(),
        1,
    )
    yield Case("`list_allowed_directories`", "list_allowed_directories", {}, lambda text: text.split()[-1])


def run_case(case, client, extra):
    arguments = case.arguments() if callable(case.arguments) else case.arguments
    return client.timed(case.tool, **arguments | (extra or {}))


def mean_of(ratios):
    """A tool that ran on both trees counts once, or the two that we win by most would count double."""
    kinds = {}
    for name, ratio in ratios.items():
        kinds.setdefault(name.removesuffix(", node").removesuffix(", python"), []).append(ratio)
    return statistics.geometric_mean(map(statistics.geometric_mean, kinds.values()))


def beside_reference(base, http, stdio):
    rows, ratios = [], {}
    (base / "made").mkdir()
    with servers.reference(base) as reference:
        for case in cases(base):
            sides = [
                partial(run_case, case, *side) for side in ((reference, None), (http, case.ours), (stdio, case.ours))
            ]
            theirs, *ours = (case.answer(side()[1]) for side in sides)
            if ours != [theirs, theirs]:
                raise RuntimeError(f"{case.name}: the answers differ")
            peer, over_http, over_stdio = report.medians([lambda side=side: side()[0] for side in sides])
            ratio = ratios[case.name] = peer / over_http
            target = report.verdict(f"{case.target:g}×", ratio >= case.target) if case.target else ""
            rows.append([case.name, *map(report.ms, (peer, over_http, over_stdio)), f"{ratio:.1f}×", target])
    mean = mean_of(ratios)
    rows.append(["**Geometric mean**", "", "", "", f"**{mean:.1f}×**", report.verdict("3×", mean >= 3)])
    columns = ["Work", "Reference, ms", "HTTP, ms", "stdio, ms", "HTTP is faster by", "Target"]
    return report.table("Beside the reference server", columns, rows), ratios


def ripgrep(base, tree, flags):
    command = [servers.need("rg"), "--line-number", "--no-heading", "--hidden", "--no-ignore", *flags, tree]
    started = time.perf_counter()
    output = subprocess.run(command, cwd=base, capture_output=True).stdout
    return time.perf_counter() - started, output.decode(errors="replace")


def beside_ripgrep(base, http, stdio):
    rows = []
    for tree, (kind, flags, arguments) in itertools.product(
        ("node", "python", "both"),
        [
            ("literal", ["-F", "Permission denied"], {"query": "Permission denied"}),
            ("any case", ["-Fi", "Permission denied"], {"query": "Permission denied", "ignoreCase": True}),
            ("regex", [r"\w+Timeout\w*Error"], {"query": r"\w+Timeout\w*Error", "regex": True}),
        ],
    ):
        path, include = (".", ["node/**", "python/**"]) if tree == "both" else (tree, [])
        arguments = arguments | {"path": path, "include": include, "includeIgnored": True, "limit": ALL}
        sides = [partial(ripgrep, base, "python" if include else tree, [*flags, "node"] if include else flags)]
        sides += [partial(client.timed, "search_content", **arguments) for client in (http, stdio)]
        theirs, *ours = (sorted(re.findall(r"^[^:\n]+:\d+:", side()[1], re.MULTILINE)) for side in sides)
        if ours != [theirs, theirs]:
            raise RuntimeError(f"{tree}, {kind}: the answers differ: {set(theirs) ^ set(ours[0])}")
        peer, over_http, over_stdio = report.medians([lambda side=side: side()[0] for side in sides])
        times = map(report.ms, (peer, over_http, over_stdio))
        rows.append(
            [
                f"{tree}, {kind}",
                len(theirs),
                *times,
                f"{over_http / peer:.1f}×",
                report.verdict("2×", over_http <= 2 * peer),
            ]
        )
    columns = ["Tree and query", "Lines", "ripgrep, ms", "HTTP, ms", "stdio, ms", "HTTP takes", "At most"]
    return report.table("`search_content` beside ripgrep", columns, rows)


def run(base, charts):
    inputs.real_trees(base)
    yield f"The trees: node has {inputs.describe(base / 'node')}; python has {inputs.describe(base / 'python')}.\n"
    with servers.fsmcp_http(base) as server, servers.fsmcp_stdio(base) as stdio:
        http = HttpClient(server.port).initialize()
        yield beside_ripgrep(base, http, stdio)
        text, ratios = beside_reference(base, http, stdio)
        charts["performance.svg"] = report.chart(ratios)
        yield text
