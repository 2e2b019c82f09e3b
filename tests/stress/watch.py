"""A server under abuse, and the bystander who checks that it still serves."""

import os
import resource
from contextlib import contextmanager

from tests.stress.rig import (
    MIB,
    MOST_MEMORY,
    Connection,
    children,
    descriptors,
    leftovers,
    memory,
    repeating,
    report,
)
from tests.support import Server, wait_until

BUSY = ("busy", "TOOL_TIMEOUT_SECONDS")


@contextmanager
def abused_server(folder):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Server(folder, HISTORY_MAX_BYTES=256 * MIB, HISTORY_MIN_HOURS=0) as server:
        yield server
        with Connection(server) as connection:
            for name in set(os.listdir(server.base)) - {".fsmcp", "sessions"}:
                connection.call("delete_file", path=name, recursive=True)
        assert "Traceback" not in server.log


@contextmanager
def bearing_it(server, *, most=MOST_MEMORY):
    """Meanwhile another caller reads and writes, and the memory of the server and its children is watched.

    Gives the list of what the children held together at each look.
    """
    pid, served, helpers = server.process.pid, [], [0]
    with open(f"/proc/{pid}/clear_refs", "w") as peak:
        peak.write("5")

    with Connection(server, "bystander") as bystander:

        def look():
            helpers.append(sum(memory(child, "VmHWM") for child in children(pid)))
            assert bystander.send("GET", "/health")[0] == 200
            bystander.call("write_file", path="note", content="still here")
            served.append(bystander.call("read_file", path="note"))

        look()
        idle, start = descriptors(server), memory(pid) + helpers[-1]
        with repeating(look, 0.2):
            yield helpers
        peak = memory(pid, "VmHWM") + max(helpers)
        report(start_megabytes=start // MIB, peak_megabytes=peak // MIB, bystander_served=len(served))
        assert set(served) == {"still here"}
        assert peak < min(MOST_MEMORY, start + most)
        wait_until(lambda: descriptors(server) <= idle + 6 and not leftovers(server.base))
