"""Volumes on which a rename, a link or a lock does less than on plain ext4."""

import errno
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.stress.every_tool import zipped
from tests.stress.rig import MIB, leftovers, linux_only
from tests.stress.volumes import small_disk
from tests.support import FSMCP, Server, change_id, make_files, need, snapshot

pytestmark = linux_only

FILES = {"a.txt": "old\n", "d/e/b.txt": "old\n", "big.bin": b"\1" * 33 * MIB, "pack.zip": zipped({"d/new.txt": "new"})}
SWAP = [("d", "aside"), ("copy", "d"), ("aside", "copy")]
CALLS = [
    ("write_file", {"path": "a.txt", "content": "new\n"}),
    ("write_file", {"path": "a.txt", "content": "more\n", "mode": "append"}),
    ("write_file", {"path": "x/y/new.txt", "content": "new"}),
    ("create_directory", {"path": "empty"}),
    ("copy_file", {"source": "d", "destination": "copy"}),
    ("replace_in_files", {"query": "old", "replacement": "newer"}),
    ("extract_archive", {"source": "pack.zip", "destination": "."}),
    ("create_archive", {"source": "d", "destination": "d.tar"}),
    ("move_file", {"source": "d/e", "destination": "x/e"}),
    ("batch_changes", {"changes": [{"action": "move", "path": old, "destination": new} for old, new in SWAP]}),
    ("move_file", {"source": "big.bin", "destination": "a.txt", "overwrite": True}),
    ("delete_file", {"path": "x", "recursive": True}),
    ("delete_file", {"path": "a.txt"}),
]

# As on SMB: no hard links, no rename that refuses to replace, and no lease.
LIMITED = """
import errno, os, sys
from fsmcp.adapters.filesystem.store.posix import system, volume
from fsmcp.cli import main

def link(*_, **__):
    raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))

os.link, system._renameat2 = link, None
volume._mount_table = lambda: {volume.Path("/"): "cifs"}
main()
"""

# ext4 gives EDQUOT at a quota. XFS gives ENOSPC at that of a project, although the volume has room.
WITH_QUOTA = """
import os
from fsmcp.cli import main

def pwrite(descriptor, data, offset, real=os.pwrite):
    if b"too much" in bytes(data[:100]):
        raise OSError({0}, os.strerror({0}))
    return real(descriptor, data, offset)

os.pwrite = pwrite
main()
"""


def run(*command):
    subprocess.run([need(command[0]), *map(str, command[1:])], check=True, capture_output=True)


@contextmanager
def volume(kind, tmp_path):
    """Gives the base, in which `w` holds `FILES`, and the server's options."""
    base, options = tmp_path / "base", {}
    with ExitStack() as stack:
        if kind == "XFS project":
            stack.enter_context(small_disk(tmp_path / "image", base, 1024, kind="xfs"))
            (base / "w").mkdir()
            run("xfs_io", "-c", "chproj 7", "-c", "chattr +P", base / "w")
        elif kind == "btrfs subvolume":
            stack.enter_context(small_disk(tmp_path / "image", base, 1024, kind="btrfs"))
            run("btrfs", "subvolume", "create", base / "w")
        elif kind == "STATE_DIR on another mount":
            options["STATE_DIR"] = stack.enter_context(small_disk(tmp_path / "image", tmp_path / "state", 512)).path
        elif kind == "overlay":
            layers = stack.enter_context(small_disk(tmp_path / "image", tmp_path / "layers", 512)).path
            make_files(layers / "lower/w", FILES)
            for folder in (base, layers / "upper", layers / "work"):
                folder.mkdir()
            places = f"lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work,redirect_dir=off"
            run("mount", "-t", "overlay", "-o", places, "overlay", base)
            stack.callback(run, "umount", "--lazy", base)
        else:
            options["command"] = [FSMCP[0], "-c", LIMITED]
        if kind != "overlay":
            make_files(base / "w", FILES)
        yield base, options


@pytest.mark.parametrize(
    "kind", ["XFS project", "btrfs subvolume", "STATE_DIR on another mount", "overlay", "no links"]
)
def test_every_kind_of_change_is_made_undone_and_made_again(tmp_path, kind):
    make_files(tmp_path / "plain/w", FILES)
    with (
        volume(kind, tmp_path) as (base, options),
        Server(base, **options) as server,
        Server(tmp_path / "plain") as plain,
    ):
        agent, twin, done = server.session("w"), plain.session("w"), []
        for tool, arguments in CALLS:
            before = snapshot(base / "w")
            done.append((change_id(agent.call(tool, **arguments)), before))
            twin.call(tool, **arguments)
            found, expected = snapshot(base / "w"), snapshot(plain.base / "w")
            # An archive holds the times of its files.
            assert found | {"d.tar": None} == expected | {"d.tar": None}, tool
        assert server.put("/workspaces/w/files/up.bin", bytes(MIB)).status_code == 201
        agent.call("undo_change", path="up.bin")
        last = snapshot(base / "w")
        agent.call("undo_change", id=change_id(agent.call("undo_change", run="current")))
        assert snapshot(base / "w") == last
        for number, before in reversed(done):
            agent.call("undo_change", id=number)
            assert snapshot(base / "w") == before
        assert leftovers(base) == []


def test_a_move_into_and_out_of_a_subvolume_can_be_undone(tmp_path):
    with volume("btrfs subvolume", tmp_path) as (base, _), Server(base) as server:
        make_files(base, {"outside/f": "f"})
        agent, before = server.session(), snapshot(base)
        agent.call("move_file", source="outside", destination="w/inside")
        agent.call("move_file", source="w/d", destination="d")
        assert [(base / name).read_text() for name in ("w/inside/f", "d/e/b.txt")] == ["f", "old\n"]
        agent.call("undo_change", run="current")
        assert snapshot(base) == before


@pytest.mark.parametrize("number", [errno.EDQUOT, errno.ENOSPC])
def test_a_quota_costs_no_history(tmp_path, number):
    make_files(tmp_path, {"w/note": "mine" * 1000, "other/f": "theirs" * 1000})
    with Server(tmp_path, command=[FSMCP[0], "-c", WITH_QUOTA.format(number)], HISTORY_MAX_BYTES=1000) as server:
        agent, other = server.session("w"), server.session("other")
        agent.call("delete_file", path="note")
        other.call("delete_file", path="f")
        assert server.put("/workspaces/w/files/more", b"too much" * MIB).status_code == 507
        assert "quota" in agent.error("write_file", path="more", content="too much")
        for client in (agent, other):
            client.call("undo_change")
