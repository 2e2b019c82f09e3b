"""`kill -9` and power cuts at random moments, while agents work."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stress.rig import ROUNDS, SEED, Connection, leftovers, linux_only, report
from tests.stress.volumes import KINDS, small_disk
from tests.support import STRESS, Server, change_id, snapshot

pytestmark = linux_only

AGENTS = 4
NAMES = ["a", "b", "c", "d/e", "d/f", "g/h/i"]


class Agent:
    """Works in its own workspace, and knows what must be there: what was acknowledged, or that and one call more."""

    def __init__(self, server, number):
        self.server, self.workspace = server, f"agent{number}"
        self.chance = random.Random(f"{SEED} {number}")
        self.files = self.in_flight = {}
        self.previous = self.last_change = None
        self.sessions, self.checked = [], 0
        self.acknowledged = 0
        self.numbers = itertools.count()

    def work(self, progress, doomed):
        try:
            with Connection(self.server) as connection:
                connection.session = self.sessions[-1] if self.sessions else None
                while True:
                    if not connection.session or self.chance.random() < 0.15:
                        connection.initialize()
                        connection.call("set_base_directory", path=self.workspace)
                        self.sessions.append(connection.session)
                    self._change(connection)
                    progress.release()
        except (ConnectionError, AssertionError):
            if not doomed.is_set():
                raise
        finally:
            progress.release(1000)

    def _change(self, connection):
        tool, arguments, self.in_flight = self._choose()
        if tool == "PUT":
            status, body = connection.send("PUT", f"/files/{arguments['path']}", arguments["content"].encode())
            assert status < 300
            self.last_change = json.loads(body)["change"]
        else:
            self.last_change = change_id(connection.call(tool, **arguments))
        self.previous, self.files = self.files, self.in_flight
        self.acknowledged += 1

    def _choose(self):
        chance, files, number = self.chance, self.files, next(self.numbers)
        path, other = chance.sample(NAMES, 2)
        text = f"<{number}> mark.\n" + f"{number}\n" * chance.choice([1, 100, 100, 30_000, 150_000])
        kind = chance.choice(["write", "PUT", "append", "move", "copy", "delete", "replace", "undo", "swap"])
        if kind == "undo" and self.previous is not None:
            return "undo_change", {"id": self.last_change}, self.previous
        if kind in ("write", "PUT", "undo") or path not in files:
            return "PUT" if kind == "PUT" else "write_file", {"path": path, "content": text}, files | {path: text}
        rest = {name: content for name, content in files.items() if name != path}
        if kind == "append":
            return "write_file", {"path": path, "content": text, "mode": "append"}, files | {path: files[path] + text}
        if kind == "delete":
            return "delete_file", {"path": path}, rest
        if kind == "replace":
            marked = {name: content.replace("mark.", f"{number} mark.") for name, content in files.items()}
            return "replace_in_files", {"query": "mark.", "replacement": f"{number} mark."}, marked
        if kind == "swap" and other in files:
            moves = ((path, "aside"), (other, path), ("aside", other))
            steps = [{"action": "move", "path": source, "destination": target} for source, target in moves]
            steps.append({"action": "write", "path": other, "content": text})
            return "batch_changes", {"changes": steps}, files | {path: files[other], other: text}
        kind = "move" if kind == "swap" else kind
        arguments = {"source": path, "destination": other, "overwrite": True}
        return f"{kind}_file", arguments, (rest if kind == "move" else files) | {other: files[path]}

    def check(self, *, every_session=False):
        entries = snapshot(self.server.base / self.workspace)
        found = {name: content.decode() for name, (_, content) in entries.items() if content is not None}
        is_expected = found in (self.files, self.in_flight)
        assert is_expected, f"{self.workspace} holds { ({name: text[:30] for name, text in found.items()}) }"
        if self.in_flight is not self.files:
            # Where a call changes no byte, the files cannot tell which change is the latest.
            self.previous = None
        self.files = self.in_flight = found
        with Connection(self.server) as connection:
            for connection.session in self.sessions[0 if every_session else self.checked :]:
                assert connection.call("list_allowed_directories").endswith(f"/{self.workspace}")
        self.checked = max(0, len(self.sessions) - 1)


def survive(server, rounds, strike, recover):
    chance, agents = random.Random(SEED), [Agent(server, number) for number in range(AGENTS)]
    for number in range(rounds):
        progress, doomed = threading.Semaphore(0), threading.Event()
        with ThreadPoolExecutor(AGENTS) as threads:
            work = [threads.submit(agent.work, progress, doomed) for agent in agents]
            try:
                for _ in range(chance.randrange(10, 60)):
                    assert progress.acquire(timeout=60)
                # Not to wait for anything: it moves the blow away from the moment of a reply.
                doomed.wait(chance.random() / 100)
                doomed.set()
                strike()
            finally:
                server.kill()
        for future in work:
            future.result()
        recover()
        server.start()
        for agent in agents:
            agent.check(every_session=number == rounds - 1)
        assert leftovers(server.base) == []
    assert "Traceback" not in server.log
    report(
        rounds=rounds,
        changes=sum(agent.acknowledged for agent in agents),
        sessions=sum(len(agent.sessions) for agent in agents),
        finished=server.log.count("which a crash cut short"),
    )


def test_nothing_acknowledged_is_lost_to_kill_9(tmp_path):
    with Server(tmp_path, MAX_SESSIONS=100_000, HISTORY_MAX_BYTES=2**27, HISTORY_MIN_HOURS=0) as server:
        survive(server, ROUNDS or (200 if STRESS else 3), server.kill, lambda: None)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_acknowledged_is_lost_to_a_power_cut(tmp_path, kind):
    with (
        small_disk(tmp_path / "image", tmp_path / "base", megabytes=2048, inodes=40_000, kind=kind) as disk,
        Server(disk.path, MAX_SESSIONS=100_000, HISTORY_MAX_BYTES=2**27, HISTORY_MIN_HOURS=0) as server,
    ):
        survive(server, ROUNDS or (40 if STRESS else 2), disk.cut_power, disk.power_on)
