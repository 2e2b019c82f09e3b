"""Three processes on one store and one folder, behind a round-robin nginx."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.support import Server, need, wait_until
from tests.wrapper.rig import Valkey, free_port, listens

AGENTS = 6
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    upstream replicas {{ {servers} keepalive 16; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://replicas;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    base = tmp_path_factory.mktemp("base")
    with Valkey(tmp_path_factory.mktemp("valkey")) as store, ExitStack() as stack:
        yield [stack.enter_context(Server(base, SESSION_STORE_URL=store.url)) for _ in range(3)]


@pytest.fixture(scope="module")
def proxy(replicas, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    servers = " ".join(f"server 127.0.0.1:{replica.port} max_fails=0;" for replica in replicas)
    (folder / "nginx.conf").write_text(NGINX.format(servers=servers, port=port))
    with subprocess.Popen([need("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            wait_until(lambda: listens(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            nginx.terminate()


class Agent:
    """Writes numbered files in its own workspace, and reads each back through the next replica."""

    def __init__(self, client, workspace):
        self.client, self.workspace = client.initialize(), workspace
        client.call("set_base_directory", path=workspace)
        self.acknowledged, self.failures = [], []

    def work(self, stop):
        while not stop.is_set():
            name = f"{len(self.acknowledged) + len(self.failures)}.txt"
            if self.call("write_file", path=name, content=self.workspace + name):
                self.acknowledged.append(name)
                assert self.call("read_file", path=name) in (None, self.workspace + name)

    def call(self, tool, **arguments):
        response = self.client.send(tool, **arguments)
        if response.status_code != 200:
            return self.failures.append(response.status_code)
        result = response.json()["result"]
        assert not result["isError"], result
        return result["content"][0]["text"]


@contextmanager
def agents_at_work(replicas, proxy, name):
    agents = [Agent(replicas[0].client().at(proxy), f"{name}-{number}") for number in range(AGENTS)]
    stop = threading.Event()
    with ThreadPoolExecutor(AGENTS) as pool:
        runs = [pool.submit(agent.work, stop) for agent in agents]
        try:
            yield agents
        finally:
            stop.set()
            for run in runs:
                run.result()
    for agent in agents:
        assert agent.client.call("list_allowed_directories").endswith(f"/{agent.workspace}")
        folder = replicas[0].base / agent.workspace
        files = {path.name: path.read_text() for path in folder.iterdir()}
        assert set(agent.acknowledged) <= set(files)
        assert files == {name: agent.workspace + name for name in files}


def wait_for_writes(replica):
    sample = 'mcp_requests_total{status="success",tool="write_file"}'
    before = replica.metric(sample)
    wait_until(lambda: replica.metric(sample) >= before + 2 * AGENTS, 60)


def test_restarting_each_replica_in_turn_fails_no_call(replicas, proxy):
    with agents_at_work(replicas, proxy, "rolling") as agents:
        for replica in replicas:
            wait_for_writes(replica)
            assert replica.stop() == 0
            wait_for_writes(replica.start())
    assert [status for agent in agents for status in agent.failures] == []


def test_killing_a_replica_loses_no_session_and_no_acknowledged_write(replicas, proxy):
    with agents_at_work(replicas, proxy, "killed") as agents:
        wait_for_writes(replicas[0])
        replicas[0].kill()
        wait_for_writes(replicas[1])
        wait_for_writes(replicas[0].start())
    # Only a request that was inside the killed process can fail, and it is the proxy that says so.
    assert {status for agent in agents for status in agent.failures} <= {502}


def test_200_concurrent_edits_of_one_file_through_two_replicas_all_land(replicas):
    client = replicas[0].session("edits")
    client.call("write_file", path="list.txt", content="".join(f"todo {number}.\n" for number in range(200)))

    def edit(number):
        edits = [{"oldText": f"todo {number}.", "newText": f"done {number}."}]
        client.at(replicas[number % 2].url + "/mcp").call("edit_file", path="list.txt", edits=edits)

    with ThreadPoolExecutor(200) as pool:
        list(pool.map(edit, range(200)))
    assert client.call("read_file", path="list.txt") == "".join(f"done {number}.\n" for number in range(200))
