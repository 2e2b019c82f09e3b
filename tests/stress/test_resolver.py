"""The resolver agrees with the kernel's `openat2(RESOLVE_BENEATH)` on any tree and any path."""

import ctypes
import errno
import os
import struct
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsmcp.adapters.filesystem.errors import Conflict, FileError, NotFound
from fsmcp.adapters.filesystem.store.api import UNATTENDED
from fsmcp.adapters.filesystem.store.posix.cursor import Cursor
from fsmcp.adapters.filesystem.store.posix.tree import PosixTree
from fsmcp.adapters.filesystem.store.resolve import Escape, resolve
from tests.stress.rig import linux_only, report
from tests.support import STRESS, make_files

pytestmark = linux_only

OPENAT2, RESOLVE_BENEATH = 437, 0x08
REFUSALS = {errno.EXDEV: "escape", errno.ENOENT: "missing", errno.ENOTDIR: "not a folder", errno.ELOOP: "loop"}
FOLDERS = ["", "a", "b", "a/a", "a/b", "b/a"]

libc = ctypes.CDLL(None, use_errno=True)

# `w` is the workspace's own name, for paths that leave it and come back.
names = st.sampled_from(["a", "a", "b", "f", "l", "l", "m", "..", "..", "w", "absent"])
# A last `/` or `/.` is left out: the resolver drops it, where the kernel would ask for a folder.
paths = st.builds(
    lambda parts, last: "".join(parts) + last,
    st.lists(st.builds(str.__add__, names, st.sampled_from(["/", "/", "//", "/./"])), max_size=4),
    names,
)
targets = st.one_of(paths, paths, paths, st.sampled_from(["/", "/etc", "l", "m"]))
links = st.dictionaries(st.tuples(st.sampled_from(FOLDERS), st.sampled_from("lm")), targets, min_size=4)


def ask_kernel(workspace, path, follow):
    how = struct.pack("QQQ", os.O_PATH | (0 if follow else os.O_NOFOLLOW), 0, RESOLVE_BENEATH)
    while (descriptor := libc.syscall(OPENAT2, workspace, path.encode(), how, ctypes.c_size_t(len(how)))) < 0:
        if (number := ctypes.get_errno()) in (errno.ENOSYS, errno.EPERM):
            pytest.skip("this kernel has no openat2")
        # A rename anywhere on the machine makes it unsure of `..`.
        if number != errno.EAGAIN:
            return REFUSALS[number]
    try:
        return os.fstat(descriptor).st_ino
    finally:
        os.close(descriptor)


def ask_resolver(base, path, follow):
    try:
        with Cursor(base, UNATTENDED) as cursor:
            location, info = resolve(PosixTree(None, cursor, ("w",)), path, follow=follow)
    except FileError as error:
        return {Escape: "escape", NotFound: "missing", Conflict: "not a folder", FileError: "loop"}[type(error)]
    assert ".." not in location
    return info.status.st_ino if info else "missing"


def test_the_resolver_finds_and_refuses_what_the_kernel_does(tmp_path):
    seen = Counter()

    @settings(max_examples=5000 if STRESS else 100, deadline=None, derandomize=True, database=None)
    @given(links, st.lists(paths, min_size=20, max_size=20))
    def compare(links, paths):
        with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
            make_files(folder, {"a/f": "", "f": ""} | {f"w/{inner}/f": "" for inner in FOLDERS})
            for (inner, name), target in links.items():
                Path(folder, "w", inner, name).symlink_to(target)
            base, workspace = os.open(folder, os.O_RDONLY), os.open(f"{folder}/w", os.O_RDONLY)
            try:
                for path in paths:
                    for follow in (True, False):
                        expected = ask_kernel(workspace, path, follow)
                        assert ask_resolver(base, path, follow) == expected, (path, follow)
                        seen[expected if isinstance(expected, str) else "found"] += 1
            finally:
                os.close(base)
                os.close(workspace)

    compare()
    assert set(seen) == {"found", *REFUSALS.values()}
    report(**seen)
