import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from fsmcp.adapters.filesystem.documents.cache import Cache, Key
from fsmcp.adapters.filesystem.store.api import UNATTENDED
from tests import documents
from tests.adapters.filesystem.documents.test_workers import workers
from tests.support import Server, make_files

SEARCHES = ("search_content", "search_documents")


def entries(base):
    return sorted((base / ".fsmcp/cache/documents").glob("*"))


def finds(agent, word):
    return [agent.call(tool, query=word).startswith("a.pdf:2:") for tool in SEARCHES]


def test_a_change_that_keeps_size_and_time_is_seen(agent, folder):
    path = folder / "a.pdf"
    for old, new in (("gamma", "alpha"), ("alpha", "omega"), ("omega", "alpha")):
        path.write_bytes(documents.pdf([new]))
        os.utime(path, ns=(10**18, 10**18))
        assert finds(agent, new) + finds(agent, old) == [True, True, False, False]
        assert new in agent.call("read_file", path="a.pdf", pages="1")


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="needs Linux")
def test_nothing_is_converted_again_after_a_restart(tmp_path):
    make_files(tmp_path, {"a.pdf": documents.pdf(["alpha"]), "bad.pdf": b"%PDF-"})
    with Server(tmp_path) as server:
        assert all(finds(server.session(), "alpha"))
        written = [path.stat().st_ino for path in entries(tmp_path)]
        server.crash_and_restart()
        assert all(finds(server.session(), "alpha"))
        assert workers(server.process.pid) == []
        assert [path.stat().st_ino for path in entries(tmp_path)] == written
        assert len(written) == 3


def test_a_damaged_or_deleted_cache_is_built_again(tmp_path):
    make_files(tmp_path, {"a.pdf": documents.pdf(["alpha"])})
    with Server(tmp_path) as server:
        agent = server.session()
        assert all(finds(agent, "alpha"))
        for damage in (lambda data: data.replace(b"alpha", b"omega"), lambda data: data[:-9], lambda data: b""):
            for path in entries(tmp_path):
                path.write_bytes(damage(path.read_bytes()))
            assert finds(agent, "alpha") + finds(agent, "omega") == [True, True, False, False]
        shutil.rmtree(tmp_path / ".fsmcp/cache")
        assert all(finds(agent, "alpha"))
        assert len(entries(tmp_path)) == 2


def test_replicas_share_the_cache_and_see_each_change(tmp_path):
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        one, other = (
            stack.enter_context(Server(tmp_path / "base", SESSION_FILE=tmp_path / name / "s")) for name in "ab"
        )
        agents = [server.session() for server in (one, other, one, other)]
        for word in ("alpha", "omega", "gamma"):
            make_files(one.base, {"a.pdf": documents.pdf([word])})
            assert [*threads.map(finds, agents, [word] * 4)] == [[True, True]] * 4
        assert len(entries(one.base)) == 2


@pytest.mark.parametrize("settings", [{"READ_ONLY": "true"}, {"CACHE_MAX_BYTES": 0}])
def test_a_server_that_may_keep_nothing_still_searches(tmp_path, settings):
    make_files(tmp_path, {"a.pdf": documents.pdf(["alpha"])})
    with Server(tmp_path, **settings) as server:
        assert all(finds(server.session(), "alpha"))
    assert entries(tmp_path) == []


def test_the_least_recently_used_make_way_within_the_budget(tmp_path):
    cache = Cache(lambda: tmp_path, 100_000)
    keys = [Key([(str(number),)], "text", "") for number in range(40)]
    for key in keys:
        cache.put(key, bytes(8000))
        assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) <= 100_000
    assert (cache.get(keys[0], UNATTENDED), cache.get(keys[-1], UNATTENDED)) == (None, bytes(8000))
    assert (cache.clear(), cache.clear()) == (True, False)


def test_every_copy_of_a_path_can_be_erased_while_the_server_runs(tmp_path):
    make_files(tmp_path, {"w/old/b.pdf": documents.pdf(["secret"]), "w/a.pdf": documents.pdf(["alpha"])})
    with Server(tmp_path) as server:
        agent, cache = server.session("w"), Cache(lambda: tmp_path / ".fsmcp/cache")
        assert all(finds(agent, "alpha"))
        agent.call("read_file", path="old/b.pdf", pages="1")
        assert cache.erase(("w", "ol")) == 0
        assert cache.erase(("w", "old", "b.pdf"), dry_run=True) == cache.erase(("w", "old")) == 3
        assert [b"secret" in path.read_bytes() for path in entries(tmp_path)] == [False]
        assert all(finds(agent, "alpha"))
