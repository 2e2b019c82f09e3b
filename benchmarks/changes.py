"""Changes side by side, on a slow disk, in bulk, and with much history on file."""

import itertools
import os
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import inputs, report, servers
from benchmarks.clients import HttpClient, message, reply_rate
from benchmarks.growth import fill_history

SECONDS = 3
RUN_CHANGES = 1000
ROUNDS = 3


def slow_server(base, **settings):
    command = [sys.executable, servers.HERE / "slow_disk.py", "serve", base, "--port"]
    return servers.listening(lambda port: [*command, port], settings)


def session(port, workspace):
    client = HttpClient(port).initialize()
    client.call("set_base_directory", path=workspace)
    return client


def write_rate(ports, writers):
    """4 KB writes a second. Each writer has a workspace of its own, and waits for each reply."""
    content, numbers = inputs.text(4096), itertools.count()

    def send(client):
        arguments = {"path": "file.txt", "content": f"{next(numbers)}{content}"}
        client.socket.sendall(client.frame(message("tools/call", {"name": "write_file", "arguments": arguments})))

    clients = [session(port, f"writer-{n}") for n, port in zip(range(writers), itertools.cycle(ports))]
    return reply_rate(clients, send, b"This is change", SECONDS)


def make_files(folder, count):
    for number in range(count):
        inputs.write(folder / f"part{number % 30}/file{number}.txt", f"the old name, {number}\n{inputs.text(2000)}")
    os.sync()


def slowest_write_during(port, work):
    """The seconds that `work` took, and those of the slowest small write in another workspace meanwhile."""
    bystander, times = session(port, "bystander"), []
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(work)
        while not future.done():
            times.append(bystander.timed("write_file", path="note.txt", content=str(len(times)))[0])
            time.sleep(0.01)
    return future.result(), max(times)


def at_most(seconds, limit):
    return [f"{seconds:.3g} s", report.verdict(f"at most {limit:g} s", seconds <= limit)]


def on_a_slow_disk(base):
    with slow_server(base) as server, slow_server(base, SESSION_FILE=base.parent / "second/sessions.json") as second:
        one, many = (statistics.median(write_rate([server.port], n) for _ in range(ROUNDS)) for n in (1, 64))
        yield ["One writer", f"{one:,.0f} a second", report.verdict("100", one >= 100)]
        yield [
            "64 writers in 64 workspaces",
            f"{many:,.0f} a second, {many / one:.1f}× one",
            report.verdict("6×", many >= 6 * one),
        ]
        two = write_rate([server.port, second.port], 2)
        yield ["Two replicas with one writer each", f"{two:,.0f} a second, {two / one:.1f}× one", ""]
        make_files(base / "large", 3000)
        client = session(server.port, "large")
        replace = {"query": "old name", "replacement": "new name"}
        seconds, wait = slowest_write_during(server.port, lambda: client.timed("replace_in_files", **replace)[0])
        yield ["A replace in 3,000 files", *at_most(seconds, 4)]
        yield ["Another workspace's slowest write meanwhile", *at_most(wait, 0.25)]
        _, wait = slowest_write_during(server.port, lambda: client.call("undo_change"))
        yield ["The same during its undo", *at_most(wait, 0.25)]
    make_files(base / "large/many", 20_000)
    with slow_server(base, HISTORY_MAX_BYTES="10MB", HISTORY_MIN_HOURS=0) as server:
        session(server.port, "large").call("delete_file", path="many", recursive=True)

        def until_pruned():
            while any(path.is_dir() for path in (*base.glob(".fsmcp/history/*/*.?"), *base.glob(".fsmcp/staging/*"))):
                time.sleep(0.2)

        yield [
            "The same while 20,000 files are pruned",
            *at_most(slowest_write_during(server.port, until_pruned)[1], 0.25),
        ]


def by_size(base):
    base.mkdir()
    for name, size in (("small", 1024), ("large", 2**31)):
        with open(base / name, "wb") as file:
            file.writelines(itertools.repeat(b"x" * min(size, 2**20), max(1, size >> 20)))
    os.sync()
    with servers.fsmcp_http(base) as server:
        client = HttpClient(server.port).initialize()

        def there_and_back(tool, name):
            seconds = client.timed(
                tool, **({"path": name} if tool == "delete_file" else {"source": name, "destination": "moved"})
            )[0]
            client.call("undo_change")
            return seconds

        for tool in ("move_file", "delete_file"):
            small, large = (
                statistics.median(there_and_back(tool, name) for _ in range(25)) for name in ("small", "large")
            )
            yield [f"`{tool}` of 1 KB and of 2 GB", f"{report.ms(small)} and {report.ms(large)} ms", ""]


def one_run(port, base, name):
    """The seconds of a replace in as many files, and of the diff and the undo of a run of single edits."""
    make_files(base / name, RUN_CHANGES)
    replacer, client = (HttpClient(port).initialize() for _ in range(2))
    replace = replacer.timed("replace_in_files", path=name, query="old name", replacement="new name")[0]
    for number in range(RUN_CHANGES):
        edits = [{"oldText": "new name", "newText": "newer name"}]
        client.call("edit_file", path=f"{name}/part{number % 30}/file{number}.txt", edits=edits)
    diff, text = client.timed("show_diff")
    if f"{RUN_CHANGES:,} changed" not in text:
        raise RuntimeError("The diff is not that of the run")
    undo = client.timed("undo_change", run="current")[0]
    if not (base / name / "part0/file0.txt").read_text().startswith("the new name"):
        raise RuntimeError("The run was not undone")
    return replace, diff, undo


def runs(base):
    with servers.fsmcp_http(base / "few") as few, servers.fsmcp_http(base / "many") as many:
        fill_history(many.port, 100_000)
        rounds = [
            [one_run(s.port, base / where, f"run{n}") for s, where in ((few, "few"), (many, "many"))]
            for n in range(ROUNDS)
        ]
        (replace, *alone), (_, *crowded) = (
            [*map(statistics.median, zip(*side, strict=True))] for side in zip(*rounds, strict=True)
        )
        for name, seconds, with_history in zip(("`show_diff`", "`undo_change`"), alone, crowded, strict=True):
            ratio = seconds / replace
            yield [
                f"{name} of a run of 1,000 edits",
                f"{report.ms(seconds)} ms, {ratio:.1f}× a replace in 1,000 files",
                report.verdict("under 2×", ratio < 2),
            ]
            yield [
                "The same with 100,000 other changes on file",
                f"{report.ms(with_history)} ms, {with_history / seconds:.2f}× that",
                "",
            ]
        client, ratios = HttpClient(few.port).initialize(), []
        paths = [f"run0/part{number % 30}/file{number}.txt" for number in range(RUN_CHANGES)]
        for _ in range(ROUNDS):
            calls = sum(client.timed("move_file", source=path, destination=f"sorted/{path}")[0] for path in paths)
            steps = [{"action": "move", "path": f"sorted/{path}", "destination": path} for path in paths]
            batch, text = client.timed("batch_changes", changes=steps)
            if not re.match(r"Took 1,000 steps", text):
                raise RuntimeError("The batch was not made")
            ratios.append((calls / batch, batch))
        ratio, batch = sorted(ratios)[ROUNDS // 2]
        yield [
            "A batch of 1,000 moves",
            f"{report.ms(batch)} ms, {ratio:.1f}× as fast as 1,000 calls",
            report.verdict("5×", ratio >= 5),
        ]


def run(base, charts):
    columns = ["Work", "Result", "Target"]
    yield report.table("With every sync slowed by 5 ms", columns, [*on_a_slow_disk(base / "slow")])
    yield report.table("Large files, runs and batches", columns, [*by_size(base / "sizes"), *runs(base)])
