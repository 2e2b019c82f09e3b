import subprocess

import pytest

from fsmcp.adapters.filesystem.documents.cache import Cache
from fsmcp.adapters.filesystem.documents.service import Documents, Part
from fsmcp.adapters.filesystem.text.media import document_format, format_on_request
from tests import documents
from tests.support import make_files, need


@pytest.fixture
def read(agent, folder):
    """Saves a file, and gives the lines that read_file returns for it."""

    def read(name, content, **arguments):
        make_files(folder, {name: content})
        return agent.blocks("read_file", path=name, **arguments)[0].splitlines()

    return read


@pytest.fixture
def convert(tmp_path):
    """Saves a file, and gives its conversion. The service starts at the first call, so settings can come before."""
    services = []

    def convert(name, content, **arguments):
        make_files(tmp_path, {name: content})
        if not services:
            services.append(Documents(Cache()))
        head = (tmp_path / name).read_bytes()[:8192]
        with documents.opened(tmp_path / name, document_format(name, head) or format_on_request(name, head)) as file:
            return services[0].convert(file, Part(**arguments))

    yield convert
    for service in services:
        service.workers.stop_idle(0)


@pytest.fixture(scope="session")
def resave(tmp_path_factory):
    """Has LibreOffice save a document in another format, for those that no Python library writes."""
    folder = tmp_path_factory.mktemp("office")

    def resave(name, content, ending):
        if name.endswith("." + ending):
            return content
        make_files(folder, {name: content})
        command = [need("soffice"), f"-env:UserInstallation={folder.as_uri()}/profile", "--headless"]
        subprocess.run([*command, "--convert-to", ending, name], cwd=folder, check=True, capture_output=True)
        return (folder / name).with_suffix("." + ending).read_bytes()

    return resave
