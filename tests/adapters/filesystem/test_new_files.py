"""What is made takes after its folder, on any kind of volume."""

import errno
import os
import stat
import subprocess
import sys
import zipfile
from contextlib import contextmanager

import pytest

from tests.support import FSMCP, Server, make_files, need, snapshot

GROUP, SERVER_USER, GUEST = 4321, 4322, 4323
BATCH = [
    {"action": "mkdir", "path": "team/a"},
    {"action": "write", "path": "team/a/b/f", "content": "x"},
    {"action": "copy", "path": "tree", "destination": "team/a/c"},
    {"action": "write", "path": "team/a/c/sub/g", "content": "x"},
]
WAYS = {
    "write": ("write_file", {"path": "team/f", "content": "x"}),
    "append": ("write_file", {"path": "team/f", "content": "x", "mode": "append"}),
    "parents": ("write_file", {"path": "team/a/b/f", "content": "x"}),
    "mkdir": ("create_directory", {"path": "team/a/b"}),
    "copy a file": ("copy_file", {"source": "tree/sub/f", "destination": "team/f"}),
    "copy a folder": ("copy_file", {"source": "tree", "destination": "team/a/b"}),
    "archive": ("create_archive", {"source": "tree", "destination": "team/a/f.zip"}),
    "extract": ("extract_archive", {"source": "tree.zip", "destination": "team/a"}),
    "extract in place": ("extract_archive", {"source": "tree.zip", "destination": "team"}),
    "extract from above": ("extract_archive", {"source": "team.zip", "destination": "."}),
    "batch": ("batch_changes", {"changes": BATCH}),
    "workspace": ("set_base_directory", {"path": "{workspace}/team/a/b"}),
    "upload": ("PUT", b"x"),
    "large upload": ("PUT", bytes(2_000_000)),
}


@pytest.fixture(scope="module", params=["root", "outsider"])
def owned(request, tmp_path_factory):
    """A server, and its user. The outsider is not in the folder's group."""
    if os.geteuid():
        pytest.skip("only root can give a folder to another group")
    base, command, user = tmp_path_factory.mktemp("base"), FSMCP, 0
    if request.param == "outsider":
        # It may read anything, since Python and the tests' folders may be closed to other users.
        reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        user = SERVER_USER
        command = [need("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups", *reading, *FSMCP]
    os.chown(base, user, user)
    with Server(base, command=command) as server:
        yield server, user


def acl(path):
    return subprocess.run([need("getfacl"), "-cnE", path], capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("way", WAYS)
def test_new_files_and_folders_get_their_folders_group_and_default_acl(owned, tmp_path, way):
    server, user = owned
    agent, folder = server.session(tmp_path.name), server.base / tmp_path.name
    agent.call("write_file", path="tree/sub/f", content="x")
    agent.call("create_archive", source="tree", destination="tree.zip")
    agent.call("copy_file", source="tree", destination="team")
    agent.call("create_archive", source="team", destination="team.zip")
    agent.call("delete_file", path="team", recursive=True)
    (team := folder / "team").mkdir()
    os.chown(team, user, GROUP)
    team.chmod(0o2775)
    subprocess.run([need("setfacl"), "-d", "-m", f"u:{GUEST}:rwx,o::---", team], check=True)

    tool, arguments = WAYS[way]
    if tool == "PUT":
        for path in ("f", "a/b/f"):
            assert server.put(f"/files/team/{path}", arguments, headers=agent.headers).status_code == 201
    elif tool == "set_base_directory":
        agent.call(tool, path=arguments["path"].format(workspace=folder.name))
    else:
        agent.call(tool, **arguments)

    made = list(team.rglob("*"))
    assert made
    for path in made:
        assert path.stat().st_gid == GROUP, path
        assert f"user:{GUEST}:rwx" in acl(path), path
        assert "other::---" in acl(path), path
        if path.is_dir():
            assert path.stat().st_mode & stat.S_ISGID, path
            assert f"default:user:{GUEST}:rwx" in acl(path), path


@pytest.mark.parametrize("way", ["write", "edit"])
def test_a_file_that_is_replaced_stays_in_its_folders_group(owned, tmp_path, way):
    server, user = owned
    agent, folder = server.session(tmp_path.name), server.base / tmp_path.name
    os.chown(folder, user, GROUP)
    folder.chmod(0o2775)
    agent.call("write_file", path="f", content="a")
    if way == "write":
        agent.call("write_file", path="f", content="b")
    else:
        agent.call("edit_file", path="f", oldText="a", newText="b")
    assert (folder / "f").stat().st_gid == GROUP
    agent.call("undo_change")
    assert (folder / "f").stat().st_gid == GROUP


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write_file", {"path": "f", "content": "b"}),
        ("write_file", {"path": "f", "content": "b", "mode": "append"}),
        ("edit_file", {"path": "f", "edits": [{"oldText": "a", "newText": "b"}]}),
        ("replace_in_files", {"query": "a", "replacement": "b"}),
        ("PUT", b"b"),
        ("PUT", bytes(2_000_000)),
    ],
    ids=["write", "append", "edit", "replace", "upload", "large upload"],
)
def test_attributes_that_describe_the_old_content_go_with_it(server, agent, folder, tool, arguments):
    make_files(folder, {"f": "a"})
    for name in ("user.checksums", "user.etag", "user.note"):
        os.setxattr(folder / "f", name, b"of a")
    if tool == "PUT":
        server.put("/files/f", arguments, headers=agent.headers).raise_for_status()
    else:
        agent.call(tool, **arguments)
    assert [name for name in os.listxattr(folder / "f") if name.startswith("user.")] == ["user.note"]


def test_a_volume_whose_link_is_not_supported_takes_every_change_and_its_undo(tmp_path):
    program = (
        f"import os, runpy\ndef link(*_, **__): raise OSError({errno.ENOTSUP}, 'Operation not supported')\n"
        "os.link = link\nrunpy.run_module('fsmcp', run_name='__main__')"
    )
    with Server(tmp_path, command=[sys.executable, "-c", program]) as server:
        change_and_undo(server)


def change_and_undo(server):
    agent, folder = server.session("w"), server.base / "w"
    make_files(folder, {"f": "a", "large": bytes(2_000_000)})
    before = snapshot(folder)
    agent.call("write_file", path="d/new", content="x", mode="create")
    agent.call("edit_file", path="f", oldText="a", newText="b")
    agent.call("write_file", path="f", content="c", mode="append")
    agent.call("move_file", source="f", destination="large", overwrite=True)
    assert {name: content for name, (_, content) in snapshot(folder).items()} == {
        "d": None,
        "d/new": b"x",
        "large": b"bc",
    }
    agent.call("undo_change", run="current")
    assert snapshot(folder) == before


@contextmanager
def exfat(image, path):
    """A real volume that ignores letter case, and has no links or modes."""
    if os.geteuid():
        pytest.skip("only root can mount a file system")
    path.mkdir()
    with open(image, "wb") as file:
        file.truncate(64 * 2**20)
    need("mount.exfat-fuse")
    subprocess.run([need("mkfs.exfat"), image], check=True, capture_output=True)
    mounted = subprocess.run([need("mount"), "-t", "exfat-fuse", "-o", "loop", image, path], capture_output=True)
    if mounted.returncode:
        pytest.skip(f"this machine allows no FUSE mount: {mounted.stderr.decode().strip()}")
    try:
        yield path
    finally:
        subprocess.run([need("umount"), "--lazy", path], check=True)


@pytest.fixture(scope="module")
def caseless(tmp_path_factory):
    root = tmp_path_factory.mktemp("caseless")
    with exfat(root / "image", root / "base") as base, Server(base, SESSION_FILE=root / "s/sessions") as server:
        yield server


def test_a_volume_that_ignores_case_takes_every_change_and_its_undo(caseless):
    change_and_undo(caseless)


@pytest.mark.parametrize(
    "names", [("Makefile", "makefile"), ("src/a", "SRC/a"), ("src", "SRC/a")], ids=["files", "folders", "both"]
)
def test_an_archive_whose_names_differ_only_in_case_is_refused_where_case_is_ignored(caseless, tmp_path, names):
    agent, folder = caseless.session(tmp_path.name), caseless.base / tmp_path.name
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        for name in names:
            archive.writestr(name, name)
    assert "ignores letter case" in agent.error("extract_archive", source="a.zip", destination="out")
    assert os.listdir(folder) == ["a.zip"]


def test_a_batch_loses_neither_of_two_names_that_differ_only_in_case(caseless, tmp_path):
    agent, folder = caseless.session(tmp_path.name), caseless.base / tmp_path.name
    steps = [{"action": "write", "path": name, "content": name} for name in ("Makefile", "makefile")]
    agent.error("batch_changes", changes=steps)
    assert os.listdir(folder) == []
