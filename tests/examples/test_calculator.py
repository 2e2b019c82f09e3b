import pytest

from tests.support import Server


@pytest.fixture(scope="module")
def server(example, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("base"), **example("calculator")) as server:
        yield server


def test_each_session_keeps_its_own_total_across_a_crash(server):
    client, other = server.session(), server.session()
    steps = [("add", 10), ("subtract", "2.5"), ("multiply", 4), ("divide", 3)]
    totals = [client.call("calculate", operation=operation, value=value) for operation, value in steps]
    assert totals == ["10", "7.5", "30", "10"]
    server.crash_and_restart()
    assert (client.call("total"), other.call("total")) == ("10", "0")
    assert (client.call("clear"), client.call("total")) == ("0", "0")


@pytest.mark.parametrize(
    ("operation", "value", "complaint"),
    [("divide", 0, "divided by 0"), ("multiply", 1e308, "too large"), ("add", "nan", "finite"), ("root", 2, "'add'")],
)
def test_a_bad_step_leaves_the_total_alone(server, operation, value, complaint):
    client = server.session()
    client.call("calculate", operation="add", value=7)
    assert complaint in client.error("calculate", operation=operation, value=value)
    assert client.call("total") == "7"


def test_a_total_needs_a_session(server):
    assert "needs a session" in server.client("/jsonrpc").error("calculate", operation="add", value=1)
