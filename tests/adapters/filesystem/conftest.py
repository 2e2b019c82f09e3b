import uuid

import pytest

from tests.support import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("base")) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def folder(server):
    """A workspace of the test's own."""
    (path := server.base / uuid.uuid4().hex).mkdir()
    return path


@pytest.fixture
def agent(server, folder):
    return server.session(folder.name)
