"""Memory and descriptors stay flat, however many calls and sessions have come and gone."""

import random

from tests.stress.rig import MIB, SEED, Connection, descriptors, in_parallel, leftovers, linux_only, memory, report
from tests.support import STRESS, Server, make_files, wait_until

pytestmark = linux_only

AGENTS = 4
STAGES = 10
SESSIONS = 100_000 if STRESS else 1000
CALLS_PER_SESSION = 10

# Each with its weight and whether it succeeds. Failures count too, since that is where handles are forgotten.
CALLS = [
    (300, True, "read_file", {"path": "src/a.txt"}),
    (100, True, "read_file", {"path": "src/a.txt", "tail": 3}),
    (100, True, "list_directory", {"path": "src"}),
    (100, True, "get_file_info", {"path": "src/a.txt"}),
    (50, True, "read_multiple_files", {"paths": ["src/a.txt", "missing"]}),
    (50, False, "read_file", {"path": "src/missing.txt"}),
    (50, False, "read_file", {"path": "../outside"}),
    (20, False, "read_file", {"path": "binary"}),
    (20, False, "read_file", {"paht": "src/a.txt"}),
    (10, False, "edit_file", {"path": "src/a.txt", "edits": [{"oldText": "absent", "newText": ""}]}),
    (10, True, "search_content", {"query": "line {n}", "path": "src"}),
    (10, True, "search_files", {"path": ".", "pattern": "*{n}*"}),
    (10, True, "tree", {}),
    (5, True, "read_media_file", {"path": "binary"}),
    (10, True, "write_file", {"path": "out.txt", "content": "{n}"}),
    (3, True, "write_file", {"path": "log.txt", "content": "{n}\n", "mode": "append"}),
    (3, True, "copy_file", {"source": "src", "destination": "copy", "overwrite": True}),
    (2, True, "list_changes", {"limit": 5}),
    (5, True, "GET", {}),
    (2, True, "PUT", {}),
]


def work(server, agent, stage):
    chance = random.Random(f"{SEED} {agent} {stage}")
    weights = [weight for weight, *_ in CALLS]
    for _ in range(SESSIONS // STAGES // AGENTS):
        with Connection(server) as connection:
            connection.initialize()
            connection.call("set_base_directory", path=f"agent{agent}")
            for _, expected, tool, given in chance.choices(CALLS, weights, k=CALLS_PER_SESSION - 1):
                number = str(chance.randrange(10**9))
                if tool in ("GET", "PUT"):
                    assert connection.send(tool, "/files/out.txt", number.encode() * (tool == "PUT"))[0] == 200
                    continue
                arguments = {k: v.replace("{n}", number) if isinstance(v, str) else v for k, v in given.items()}
                succeeded, text = connection.attempt(tool, **arguments)
                assert succeeded == expected, text
            # The rest are abandoned, and left to eviction.
            if chance.random() < 0.3:
                assert connection.send("DELETE", "/mcp")[0] == 200


def test_memory_and_descriptors_stay_flat(tmp_path):
    files = {"src/a.txt": "a line\n" * 500, "src/b.txt": "b", "binary": bytes(100), "out.txt": ""}
    for agent in range(AGENTS):
        make_files(tmp_path / f"agent{agent}", files)
    settings = {"MAX_SESSIONS": SESSIONS // 100 * (1 if STRESS else 10), "HISTORY_MAX_BYTES": SESSIONS * 20}
    with Server(tmp_path, LOG_LEVEL="warning", HISTORY_MIN_HOURS=0, **settings) as server:
        idle, sizes = descriptors(server), []
        for stage in range(STAGES):
            in_parallel(lambda agent, stage=stage: work(server, agent, stage), range(AGENTS))
            sizes.append(memory(server.process.pid))
            # The staging lock and the event loop's own are opened on first use.
            wait_until(lambda: descriptors(server) <= idle + 10)
        report(
            sessions=SESSIONS,
            calls=SESSIONS * CALLS_PER_SESSION,
            megabytes=[round(size / MIB, 1) for size in sizes],
            descriptors=[idle, descriptors(server)],
        )
        assert max(sizes[3:]) - sizes[2] < (8 if STRESS else 4) * MIB
        assert server.metric("mcp_sessions_active") <= settings["MAX_SESSIONS"]
        assert leftovers(tmp_path) == []
        assert server.log == ""
