"""The costs that limit many replicas: the store's time and memory, and the shared volume's rate of changes."""

import time
from concurrent.futures import ThreadPoolExecutor

import orjson
from redis import Redis

from benchmarks import inputs, report, servers
from benchmarks.clients import HttpClient, call_rate, open_sessions

SESSIONS = 100_000
SECONDS = 4


def processor_seconds(store):
    used = store.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]


def store_costs(store, port, content):
    empty = store.info("memory")["used_memory"]
    sessions = open_sessions(port, SESSIONS)
    client = HttpClient(port)
    for client.session in sessions:
        client.call("set_base_directory", path="project")
    size = (store.info("memory")["used_memory"] - empty) / SESSIONS
    yield [f"Store memory for a session with a workspace, among {SESSIONS:,}", f"{size:,.0f} bytes"]
    for name, connections in (("alone", 1), ("as one of 16 in flight on its replica", 16)):
        before = processor_seconds(store)
        rate = call_rate(port, sessions, {"path": "4k.txt"}, content, seconds=SECONDS, connections=connections)
        cost = (processor_seconds(store) - before) / (rate * SECONDS)
        yield [f"Store processor time for a call, {name}", f"{cost * 1e6:.0f} µs"]


def write_rate(ports, content):
    def write(number):
        client, count = HttpClient(ports[number % len(ports)]).initialize(), 0
        while time.monotonic() < end:
            client.call("write_file", path=f"writer-{number}/file", content=content)
            count += 1
        return count

    end = time.monotonic() + SECONDS
    with ThreadPoolExecutor(8) as threads:
        return sum(threads.map(write, range(8))) / SECONDS


def run(base, charts):
    inputs.write(base / "project/4k.txt", content := inputs.text(4096))
    with servers.valkey() as valkey, Redis("127.0.0.1", valkey.port) as store:
        settings = {"SESSION_STORE_URL": f"redis://127.0.0.1:{valkey.port}", "MAX_SESSIONS": 2 * SESSIONS}
        with servers.fsmcp_http(base, **settings) as one, servers.fsmcp_http(base, **settings) as two:
            rows = [*store_costs(store, one.port, orjson.dumps(content))]
            for name, ports in (("one replica", [one.port]), ("two replicas", [one.port, two.port])):
                rows.append([f"4 KB writes by 8 callers through {name}", f"{write_rate(ports, content):,.0f} a second"])
    yield report.table("Shared store and shared volume", ["Measure", "Result"], rows)
