import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fsmcp.adapters.filesystem.documents.cache import Cache
from fsmcp.adapters.filesystem.documents.service import ConversionFailed, Documents
from tests import documents
from tests.support import Server, make_files, wait_until

pytestmark = pytest.mark.skipif(
    not os.path.exists("/proc/thread-self/children"), reason="needs Linux's list of child processes"
)


def workers(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            if b"documents.worker" in Path(f"/proc/{child}/cmdline").read_bytes():
                found.append(int(child))
    return found


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGABRT])
def test_a_killed_converter_does_not_make_a_good_file_damaged(tmp_path, death):
    with Server(tmp_path) as server, ThreadPoolExecutor() as threads:
        agent = server.session()
        make_files(tmp_path, {"slow.xlsx": documents.workbook({"Long": [[n] for n in range(100_000)]})})
        reading = threads.submit(agent.error, "read_file", path="slow.xlsx", tail=2)
        os.kill(wait_until(lambda: workers(server.process.pid))[0], death)
        assert "damaged" not in reading.result()
        assert "Long" in agent.call("read_file", path="slow.xlsx", head=2)


def test_a_conversion_that_ran_out_of_time_is_tried_again(tmp_path):
    make_files(tmp_path, {"a.pdf": documents.pdf(["First"]), "b.pdf": documents.pdf(["Second"])})
    service = Documents(Cache(), seconds=5)
    try:
        with (
            documents.opened(tmp_path / "a.pdf", "PDF") as first,
            documents.opened(tmp_path / "b.pdf", "PDF") as second,
        ):
            service.convert(first)
            for pid in workers(os.getpid()):
                os.kill(pid, signal.SIGSTOP)
            with pytest.raises(ConversionFailed, match="took over 5 seconds"):
                service.convert(second)
            assert b"Second" in service.convert(second).text
    finally:
        service.workers.stop_idle(0)


def test_a_document_that_is_too_slow_as_a_whole_is_searched_by_its_parts(tmp_path, monkeypatch):
    make_files(tmp_path, {"a.pdf": documents.pdf(["First"], ["Second"])})
    service = Documents(Cache())
    try:
        with documents.opened(tmp_path / "a.pdf", "PDF") as file:
            with monkeypatch.context() as patch:
                patch.setattr("fsmcp.adapters.filesystem.documents.service.WORKING_SHARE", 0)
                outline = service.searchable(file, file.file.job)
            assert [section.label for section in outline.cut_sections] == ["page 1", "page 2"]
            assert service.cached(file) == outline
            assert b"Second" in service.convert(file).text
            assert service.cached(file).cut_sections == []
    finally:
        service.workers.stop_idle(0)
