from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import Server
from tests.wrapper.rig import Valkey, plug_in


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The settings that serve the toy adapter."""
    adapters = {name.lower(): f"toy:{name}" for name in ("Toy", "Twin", "Stray", "Stillborn", "Absent")}
    return {"ADAPTERS": "toy", "PYTHONPATH": plug_in(tmp_path_factory.mktemp("plug"), Path(__file__).parent, adapters)}


def _starter(toy, tmp_path_factory):
    with ExitStack() as stack:

        def start(base=None, **settings):
            return stack.enter_context(Server(base or tmp_path_factory.mktemp("base"), **toy | settings))

        yield start


@pytest.fixture
def start(toy, tmp_path_factory):
    yield from _starter(toy, tmp_path_factory)


@pytest.fixture(scope="module")
def start_shared(toy, tmp_path_factory):
    yield from _starter(toy, tmp_path_factory)


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared()


@pytest.fixture(scope="module")
def valkey(tmp_path_factory):
    with Valkey(tmp_path_factory.mktemp("valkey")) as store:
        yield store
