import tomllib

import pytest

from tests.support import ROOT
from tests.wrapper.rig import plug_in


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """The settings that serve an example, found by the entry point that it declares."""

    def settings(name):
        folder = ROOT / "examples" / name
        declared = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]["fsmcp.adapters"]
        return {"ADAPTERS": name, "PYTHONPATH": plug_in(tmp_path_factory.mktemp("plug"), folder, declared)}

    return settings
