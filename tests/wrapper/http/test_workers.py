import os
import signal

import pytest

from tests.support import wait_until
from tests.wrapper.rig import listens, whoami


@pytest.fixture
def server(start, valkey):
    return start(WORKERS=2, SESSION_STORE_URL=valkey.url, SHUTDOWN_DELAY_SECONDS=0)


def meet_workers(client, count):
    """Calls on new connections until that many workers have answered, and returns every answer."""
    answers = []
    wait_until(lambda: answers.append(whoami(client)) or len({answer["pid"] for answer in answers}) == count, 60)
    return answers


def test_workers_share_sessions_sum_their_metrics_and_are_replaced(server):
    client = server.session(connection="close")
    client.call("choose", text="red")
    answers = meet_workers(client, 2)
    assert {answer["choice"] for answer in answers} == {"red"}
    assert server.metric('mcp_requests_total{status="success",tool="whoami"}') == len(answers)
    assert server.metric("mcp_sessions_active") == 1

    os.kill(answers[0]["pid"], signal.SIGKILL)
    wait_until(lambda: "is being replaced" in server.log)
    later = meet_workers(client, 2)
    sample = f'mcp_requests_total{{status="success",tool="whoami"}} {len(answers + later)}.0'
    assert sample in server.get("/metrics", headers={"connection": "close"}).text
    assert server.stop() == 0
    assert server.log.count("toy put away") == 2


def test_workers_do_not_outlive_a_killed_supervisor(server):
    meet_workers(server.session(connection="close"), 2)
    server.kill()
    wait_until(lambda: server.log.count("toy put away") == 2)
    assert not listens(server.port)
