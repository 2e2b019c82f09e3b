"""Start-up, memory, and what heavy work does to other callers."""

import http.client
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks import inputs, report, servers
from benchmarks.clients import HttpClient
from tests import documents

GIGABYTE = 10**9


def row(name, value, unit, most):
    return [name, f"{value:.3g} {unit}", report.verdict(f"{most:g} {unit}", value <= most)]


def start_up(base):
    times = []
    for _ in range(5):
        started = time.perf_counter()
        with servers.fsmcp_http(base) as server:
            transfer(server.port, "GET", "/ready")
            times.append(time.perf_counter() - started)
            HttpClient(server.port).initialize().call("list_directory", path=".")
            idle = servers.megabytes(server, "VmRSS")
    return [row("From start to ready", statistics.median(times), "s", 1.5), row("Memory when idle", idle, "MB", 100)]


def transfer(port, method, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, blocksize=2**20)
    connection.request(method, path, body)
    response = connection.getresponse()
    if response.status >= 300:
        raise RuntimeError(f"{method} {path}: {response.status}")
    return sum(map(len, iter(lambda: response.read(2**20), b"")))


def large_file(base):
    block = inputs.text(10**6).encode()
    blocks = [block] * (GIGABYTE // len(block)) + [b"the needle\n"]
    lines = block.count(b"\n") * (len(blocks) - 1) + 1
    for name, work, expected in (
        ("Uploading", lambda port: bool(transfer(port, "PUT", "/files/big.log", blocks)), True),
        ("Downloading", lambda port: transfer(port, "GET", "/files/big.log"), sum(map(len, blocks))),
        (
            "Searching",
            lambda port: HttpClient(port).initialize().call("search_content", query="the needle"),
            f"big.log:{lines}:the needle",
        ),
    ):
        with servers.fsmcp_http(base) as server:
            transfer(server.port, "GET", "/ready")
            before, started = servers.megabytes(server, "VmRSS"), time.perf_counter()
            if work(server.port) != expected:
                raise RuntimeError(f"{name} gave a wrong answer")
            label = f"{name} 1 GB ({time.perf_counter() - started:.1f} s): extra memory"
            yield row(label, servers.megabytes(server, "VmHWM") - before, "MB", 50)
    (base / "big.log").unlink()


def keep_busy(port, base, tool, arguments):
    client, deadline = HttpClient(port).initialize(), time.monotonic() + 3
    while time.monotonic() < deadline:
        (base / "sales.xlsx").touch()
        client.call(tool, **arguments)


def fairness(base):
    inputs.real_trees(base)
    inputs.write(base / "4k.txt", inputs.text(4096))
    (base / "sales.xlsx").write_bytes(documents.workbook({"Sales": [[n, "text", n / 7] for n in range(50_000)]}))
    with servers.fsmcp_http(base) as server, ProcessPoolExecutor(1) as pool:
        client = HttpClient(server.port).initialize()
        for name, tool, arguments in (
            ("a search", "search_content", {"query": r"\d{5}z", "regex": True, "includeIgnored": True, "path": "node"}),
            ("a tree", "directory_tree", {"path": ".", "limit": 10**6}),
            ("a conversion", "read_file", {"path": "sales.xlsx", "tail": 1}),
        ):
            heavy, times = pool.submit(keep_busy, server.port, base, tool, arguments), []
            while not heavy.done():
                times.append(client.timed("read_file", path="4k.txt")[0])
                time.sleep(0.002)
            heavy.result()
            yield row(
                f"Small reads during {name}: 99th percentile", statistics.quantiles(times, n=100)[98] * 1000, "ms", 25
            )
    shutil.rmtree(base)


def run(base, charts):
    rows = [*start_up(base / "empty"), *large_file(base / "large"), *fairness(base / "busy")]
    yield report.table("Start-up, memory and fairness", ["Measure", "Result", "At most"], rows)
