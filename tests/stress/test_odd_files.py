"""Every tool on every odd thing that a volume can hold, as the user that runs the tests and with no privilege."""

import os
import socket
import subprocess
from contextlib import chdir

import pytest

from tests.stress.every_tool import attempt, reads, writes, zipped
from tests.stress.rig import MIB, Connection, descriptors, leftovers, linux_only, memory
from tests.support import FSMCP, STRESS, Server, make_files, need, snapshot, wait_until

pytestmark = linux_only

STRANGER = 65533
DEPTH = 2000 if STRESS else 1100
"""Either is past Python's recursion limit."""


def unprivileged():
    """Root without its capabilities is held to modes and owners as any user is, and can still read the interpreter."""
    return [need("setpriv"), "--bounding-set=-all", "--inh-caps=-all", *FSMCP] if os.geteuid() == 0 else FSMCP


@pytest.fixture(scope="module", params=["own user", "unprivileged"] if STRESS else ["unprivileged"])
def server(request, tmp_path_factory):
    base = tmp_path_factory.mktemp("odd")
    try:
        with Server(base, command=FSMCP if request.param == "own user" else unprivileged()) as server:
            yield server
            assert "Traceback" not in server.log
    finally:
        remove(base)


def remove(folder):
    """Python's own removal recurses, and fails on a deep tree."""
    subprocess.run([need("chmod"), "-R", "u+rwX", folder], check=True)
    subprocess.run([need("rm"), "-rf", folder], check=True)


def fifo():
    os.mkfifo("odd")
    return ["odd"]


def unix_socket():
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("odd")
    return ["odd"]


def special_files_with_known_names():
    for name in (".gitignore", "odd.pdf", "odd.zip"):
        os.mkfifo(name)
    return ["odd.pdf", "odd.zip"]


def link_loops():
    for name, target in {"self": "self", "one": "two", "two": "one", "up": ".", "nowhere": "gone/too"}.items():
        os.symlink(target, name)
    return ["self", "one/inside", "up/" * 50 + "plain.txt", "nowhere"]


def longest_names():
    make_files(".", {"n" * 255: "text", "é" * 127 + "/" + "m" * 255: "text"})
    return ["n" * 255, "é" * 127, "n" * 256]


def names_that_are_not_text():
    make_files(".", {os.fsdecode(b"caf\xe9/\xff\xfe.txt"): "text", "line\nbreak\x1b": "text"})
    os.symlink(os.fsdecode(b"caf\xe9"), "link")
    return ["caf\\xe9/\\xff\\xfe.txt", "caf\\xe9", "line\nbreak\x1b", "link"]


def closed_things():
    modes = {"closed": 0, "blind": 0o300, "stuck": 0o600, "fixed": 0o500}
    make_files(".", {f"{name}/in.txt": "text" for name in modes} | {"secret.txt": "text"})
    for name, mode in (modes | {"secret.txt": 0}).items():
        os.chmod(name, mode)
    return [*modes, *(f"{name}/in.txt" for name in modes), "secret.txt"]


def deep_tree():
    for _ in range(DEPTH):
        os.mkdir("d")
        os.chdir("d")
    make_files(".", {"bottom.txt": "deep text"})
    return ["d", "d/" * DEPTH + "bottom.txt"]


KINDS = [fifo, unix_socket, special_files_with_known_names, link_loops, longest_names, names_that_are_not_text]


def build(server, workspace, kind):
    make_files(server.base / workspace, {"pack.zip": zipped({"new.txt": "text"}), "top/plain.txt": "plain text"})
    with chdir(server.base / workspace / "top"):
        return [f"top/{path}" for path in kind()]


@pytest.mark.parametrize("kind", [*KINDS, closed_things, deep_tree])
def test_every_tool_answers_for_it_and_for_the_folder_that_holds_it(server, kind):
    idle = descriptors(server)
    paths = ["top", *build(server, kind.__name__, kind)]
    with Connection(server, kind.__name__) as connection:
        connection.initialize()
        for path in paths:
            for tool, arguments in [*reads(path), *writes(path, "other")]:
                succeeded, text = attempt(connection, tool, arguments)
                assert "volume failed" not in text, (tool, path[:50], text[-200:])
                assert "TOOL_TIMEOUT_SECONDS" not in text, (tool, path[:50])
                # Undone at once, so that the next tool meets the same thing.
                if succeeded and ("undo_change can revert" in text or tool == "PUT"):
                    connection.call("undo_change")
        assert "top/plain.txt:1:plain text" in connection.call("search_content", query="plain")
    assert leftovers(server.base) == []
    assert memory(server.process.pid, "VmHWM") < 400 * MIB
    wait_until(lambda: descriptors(server) <= idle + 10)


def test_names_that_are_not_text_work_as_listed(server):
    build(server, "names", names_that_are_not_text)
    with Connection(server, "names") as connection:
        paths = connection.call("search_files", path=".", pattern="{*.txt,line*}").splitlines()
        assert len(paths) == 3
        assert all(connection.call("read_file", path=path).endswith("text") for path in paths)


def test_a_deep_tree_is_searched_copied_and_removed_for_good(tmp_path):
    try:
        with Server(tmp_path / "base", HISTORY_DAYS=0) as server, Connection(server, "w") as connection:
            build(server, "w", deep_tree)
            connection.call("copy_file", source="top", destination="copy")
            assert connection.call("search_content", query="deep").count("/bottom.txt:1:deep text") == 2
            for path in ("top", "copy"):
                connection.call("delete_file", path=path, recursive=True)
            assert os.listdir(server.base / "w") == ["pack.zip"]
            assert leftovers(server.base) == []
    finally:
        remove(tmp_path / "base")


def test_the_longest_path_cannot_fill_the_memory_with_its_parents(server):
    with Connection(server, "parents") as connection:
        succeeded, text = connection.attempt("write_file", path="ab/" * 5400 + "file", content="")
        connection.call("list_changes")
    assert memory(server.process.pid, "VmHWM") < 400 * MIB
    assert not succeeded
    assert "new folders" in text


def test_without_privilege_closed_things_are_refused_and_named_as_skipped(tmp_path):
    try:
        with Server(tmp_path / "base", command=unprivileged()) as server:
            build(server, "w", closed_things)
            client = server.session("w/top")
            assert "Permission denied" in client.error("read_file", path="secret.txt")
            assert "Permission denied" in client.error("list_directory", path="closed")
            assert "no permission" in client.call("search_content", query="text")
            assert "Permission denied" in client.error("write_file", path="fixed/in.txt", content="new")
            before = snapshot(server.base / "w/top/fixed"), (server.base / "w/top/plain.txt").read_text()
            client.error("replace_in_files", query="text", replacement="new", include=["plain.txt", "fixed/*"])
            assert (snapshot(server.base / "w/top/fixed"), (server.base / "w/top/plain.txt").read_text()) == before
    finally:
        remove(tmp_path / "base")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_files_of_another_user_are_edited_and_undone_and_do_not_block_pruning(tmp_path):
    make_files(tmp_path, {"shared.txt": "old", "tree/z/theirs/file": "x", "tree/b/big": bytes(MIB), "tree/c/big": "x"})
    (tmp_path / "shared.txt").chmod(0o666)
    for name in ("shared.txt", "tree/z/theirs"):
        os.chown(tmp_path / name, STRANGER, STRANGER)
    with Server(tmp_path, command=unprivileged(), HISTORY_MAX_BYTES=MIB // 2, HISTORY_MIN_HOURS=0) as server:
        client = server.session()
        client.call("write_file", path="shared.txt", content=" and more", mode="append")
        client.call("edit_file", path="shared.txt", edits=[{"oldText": "old", "newText": "new"}])
        assert (tmp_path / "shared.txt").read_text() == "new and more"
        client.call("undo_change", id=2)
        client.call("undo_change", id=1)
        assert (tmp_path / "shared.txt").read_text() == "old"
        client.call("delete_file", path="tree", recursive=True)
        wait_until(lambda: not any("big" in files for _, _, files in os.walk(tmp_path / ".fsmcp")))


def delete_and_write_through_another_link(server, workspace, content):
    folder = server.base / workspace
    make_files(folder, {"one": content})
    os.link(folder / "one", folder / "two")
    client = server.session(workspace)
    client.call("delete_file", path="one")
    with open(folder / "two", "a") as file:
        file.write(" and more")
    return client, folder / "one"


def test_a_deleted_file_comes_back_as_it_was_whatever_is_written_through_a_hard_link(server):
    client, path = delete_and_write_through_another_link(server, "links", "old")
    client.call("undo_change")
    assert path.read_text() == "old"


def test_a_kept_file_too_large_to_copy_that_changed_through_a_hard_link_comes_back_only_by_force(server):
    client, path = delete_and_write_through_another_link(server, "large-links", bytes(65 * MIB))
    assert "another link" in client.error("undo_change")
    client.call("undo_change", force=True)
    assert path.read_bytes() == bytes(65 * MIB) + b" and more"


def test_a_destination_with_a_last_slash_never_replaces_a_link(server):
    make_files(server.base / "slash", {"file": "text", "folder/inner": ""})
    (server.base / "slash/link").symlink_to("folder")
    client = server.session("slash")
    assert "is a link" in client.error("move_file", source="file", destination="link/", overwrite=True)
    assert (server.base / "slash/link").is_symlink()
