import json
import signal
import subprocess

import pytest

from tests.support import FSMCP, INITIALIZE, environment
from tests.wrapper.rig import ENVELOPE, MODERN, message


def call(request_id, tool, meta=None, **arguments):
    return message("tools/call", {"name": tool, "arguments": arguments, "_meta": meta or {}}, request_id)


def line_of(item):
    return item if isinstance(item, bytes) else json.dumps(item).encode() + b"\n"


def text(reply):
    return reply["result"]["content"][0]["text"]


@pytest.fixture
def converse(toy, tmp_path):
    """Sends everything at once, without waiting for replies, and returns all that came back."""

    def converse(*items, flags=(), **settings):
        command, sent = [*FSMCP, "stdio", tmp_path, *flags], b"".join(map(line_of, items))
        done = subprocess.run(command, input=sent, env=environment(**toy | settings), capture_output=True, timeout=60)
        assert (done.returncode, b"Traceback" in done.stderr) == (0, False), done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return converse


@pytest.fixture
def process(toy, tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*FSMCP, "stdio", tmp_path], env=environment(**toy), bufsize=0, **pipes) as process:
        yield process
        process.kill()


def by_id(replies):
    return {reply["id"]: reply for reply in replies if "id" in reply}


def test_a_session_remembers_in_the_order_sent_and_leaves_no_file(converse, tmp_path):
    replies = by_id(
        converse(
            message("initialize", INITIALIZE | {"protocolVersion": "2024-11-05"}),
            message("notifications/initialized", request_id=None),
            call(2, "whoami"),
            call(3, "choose", text="red"),
            call(4, "whoami"),
            call(5, "whoami", ENVELOPE),
        )
    )
    assert replies[1]["result"]["protocolVersion"] == "2024-11-05"
    assert [json.loads(text(replies[number])).get("choice") for number in (2, 4)] == [None, "red"]
    assert "would miss the session's workspace" in replies[5]["error"]["message"]
    assert list(tmp_path.iterdir()) == []


def test_the_revision_without_sessions_is_not_offered_but_is_served_in_the_pin(converse):
    replies = by_id(
        converse(
            message("server/discover", {"_meta": ENVELOPE}),
            call(2, "whoami", ENVELOPE),
            call(3, "choose", ENVELOPE, text="red"),
            call(4, "whoami", ENVELOPE | {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}),
            call(5, "note", ENVELOPE, text="a"),
            flags=["--workspace", "team", "--read-only"],
        )
    )
    assert MODERN not in replies[1]["result"]["supportedVersions"]
    assert (json.loads(text(replies[2]))["scope"], replies[2]["result"]["resultType"]) == ("team", "complete")
    assert "needs a session" in replies[3]["error"]["message"]
    assert replies[4]["error"]["code"] == -32022
    assert "read-only" in replies[5]["error"]["message"]


def test_bad_lines_are_answered_and_the_rest_are_served(converse):
    replies = converse(
        b"{oops\n",
        b"\xff\n",
        b"\r\n",
        b"[]\n",
        b'"' + b"x" * 5000 + b'"\n',
        call(1, "odd", text="surrogate"),
        json.dumps(message("ping", request_id=2)).encode(),
        MAX_REQUEST_BYTES=1000,
    )
    assert [reply["error"]["code"] for reply in replies[:4]] == [-32700, -32700, -32600, -32600]
    assert "MAX_REQUEST_BYTES" in replies[3]["error"]["message"]
    assert (text(by_id(replies)[1]), by_id(replies)[2]["result"], len(replies)) == ("a?b", {}, 6)


@pytest.mark.parametrize("order", ["jsonrpc id method params", "method params jsonrpc id", "params id method jsonrpc"])
def test_a_line_that_cannot_be_read_is_answered_under_its_id(converse, order):
    def line(request_id, value):
        sent = call(request_id, "note", id=99, text="VALUE")
        return line_of({name: sent[name] for name in order.split()}).replace(b'"VALUE"', value)

    faults = {
        1: b'"\\ud83d"',
        'tw"o': b'"\xff"',
        3: b'"a\tb"',
        4: b"NaN",
        5: b"[" * 2000 + b"]" * 2000,
        -6: b'"%b"' % (b"x" * 3_000_000),
        7: b'"%b"' % (b"x" * 9900),
    }
    replies = converse(*(line(*fault) for fault in faults.items()), MAX_REQUEST_BYTES=10_000)
    assert [(reply["id"], "error" in reply) for reply in replies] == [(request_id, True) for request_id in faults]


def test_pipelined_calls_take_effect_in_order(converse):
    sent = []
    for number in range(50):
        sent += [call(f"w{number}", "append", text="x"), message("resources/read", {"uri": "note:b"}, number)]
    replies = by_id(converse(*sent))
    seen = [replies[number]["result"]["contents"][0]["text"] for number in range(50)]
    assert seen == ["second" + "x" * number for number in range(1, 51)]


@pytest.mark.parametrize(("first", "second"), [("hold_writing", "echo"), ("hold", "append"), ("hold", "choose")])
def test_a_call_waits_its_turn_while_pings_and_cancellations_get_through(process, first, second):
    def send(*items):
        process.stdin.write(b"".join(map(line_of, items)))

    def cancel(request_id):
        return message("notifications/cancelled", {"requestId": request_id}, None)

    send(call(1, first, name="a"))
    assert b"holding a." in process.stderr.readline()
    send(call(2, second, text="next"), call(3, "append", text="withdrawn"), cancel(3))
    for number in range(10, 30):
        send(message("ping", request_id=number))
        assert json.loads(process.stdout.readline())["id"] == number
    output, log = process.communicate(line_of(cancel(1)), timeout=30)
    assert list(by_id(map(json.loads, output.splitlines()))) == [2]
    assert b"withdrawn" not in log


def test_reads_do_not_wait_for_one_another(process):
    process.stdin.write(line_of(call(1, "hold", name="a")) + line_of(call(2, "echo", text="past")))
    assert text(json.loads(process.stdout.readline())) == "past"


def test_a_mistyped_folder_is_refused_and_not_made(tmp_path):
    (tmp_path / "Desktop").mkdir()
    for arguments, settings in ((["Dekstop"], {}), ([], {"BASE_DATA_DIR": tmp_path / "Dekstop"})):
        command = [*FSMCP, "stdio", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment(**settings), input=b"", capture_output=True)
        assert (done.returncode, done.stdout) == (1, b"")
        assert f"Did you mean {tmp_path / 'Desktop'}?" in done.stderr.decode()
    assert [path.name for path in tmp_path.iterdir()] == ["Desktop"]


def test_a_batch_is_answered_in_the_revision_that_has_them(converse):
    hello = message("initialize", INITIALIZE | {"protocolVersion": "2025-03-26"})
    _, batch = converse(hello, [call(2, "count"), call(3, "count")])
    assert [text(reply) for reply in batch] == ["1", "2"]


def test_no_progress_follows_its_reply(converse):
    *_, last = converse(call(1, "echo", {"progressToken": "t"}, text="a"))
    assert text(last) == "a"


def test_a_cancelled_call_stops_and_gets_no_reply(process):
    process.stdin.write(line_of(call(1, "hold", {"progressToken": "t"}, name="a")))
    assert json.loads(process.stdout.readline())["params"]["progressToken"] == "t"
    output, log = process.communicate(line_of(message("notifications/cancelled", {"requestId": 1}, None)), timeout=30)
    assert by_id(map(json.loads, output.splitlines())) == {}
    assert b"left a." in log


def test_sigterm_finishes_the_calls_in_flight(process):
    process.stdin.write(line_of(call(1, "hold", name="a")))
    assert b"holding a." in process.stderr.readline()
    process.terminate()
    process.send_signal(signal.SIGUSR1)
    assert text(json.loads(process.stdout.readline())) == "done"
    assert process.wait(30) == 0
