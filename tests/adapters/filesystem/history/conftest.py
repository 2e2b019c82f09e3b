import pytest


@pytest.fixture
def other(server, folder):
    """Another run in the same workspace as `agent`."""
    return server.session(folder.name, x_run="other")
