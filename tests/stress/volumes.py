"""Small real file systems, which can be filled, frozen and cut off."""

import errno
import fcntl
import os
import struct
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support import need

FIFREEZE, FITHAW, SHUTDOWN = 0xC0045877, 0xC0045878, 0x8004587D
WITHOUT_FLUSHING = 2
LEAST_MEGABYTES = {"ext4": 0, "xfs": 300, "btrfs": 256}
KINDS = list(LEAST_MEGABYTES)


class Disk:
    """A file system in a file."""

    def __init__(self, image, path, kind):
        self.image, self.path, self.kind = image, path, kind

    def mount(self):
        command = [need("mount"), "-o", "loop", self.image, self.path]
        return subprocess.run(command, capture_output=True, text=True)

    def unmount(self, *options):
        subprocess.run([need("umount"), *options, self.path], check=True)

    def cut_power(self):
        """Whatever is not on the disk yet is lost, and every later call fails, until it is mounted again."""
        self._control(SHUTDOWN, WITHOUT_FLUSHING)

    def power_on(self):
        self.unmount()
        self.mount().check_returncode()

    @contextmanager
    def frozen(self):
        """Every write hangs, and not even SIGKILL ends it."""
        self._control(FIFREEZE)
        try:
            yield
        finally:
            self._control(FITHAW)

    def fill(self, name="filler"):
        """To the last block. The file system holds some back for writes in flight, so it takes several goes."""
        with open(self.path / name, "ab", buffering=0) as file:
            for size in (2**20, 4096, 1024, 1024):
                with until_full():
                    while True:
                        file.write(bytes(size))
                os.fsync(file.fileno())

    def unfill(self, name="filler"):
        """btrfs gives the room back only at a sync."""
        (self.path / name).unlink(missing_ok=True)
        subprocess.run([need("sync"), "--file-system", self.path], check=True)

    def _control(self, request, argument=0):
        # On any other folder this would freeze or stop the machine's own disk.
        assert os.path.ismount(self.path)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(descriptor, request, struct.pack("I", argument))
        finally:
            os.close(descriptor)


@contextmanager
def until_full():
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        yield


@contextmanager
def small_disk(image, path, megabytes=32, inodes=2048, kind="ext4"):
    if os.geteuid():
        pytest.skip("only root can mount a file system")
    path.mkdir(parents=True, exist_ok=True)
    with open(image, "wb") as file:
        file.truncate(max(megabytes, LEAST_MEGABYTES[kind]) * 2**20)
    layout = ["-m", "0", "-b", "4096", "-N", str(inodes)] if kind == "ext4" else []
    subprocess.run([need(f"mkfs.{kind}"), "-q", *layout, image], check=True, capture_output=True)
    disk = Disk(image, path, kind)
    if (result := disk.mount()).returncode:
        pytest.skip(f"this machine allows no loop mount: {result.stderr.strip()}")
    try:
        if kind == "ext4":
            (path / "lost+found").rmdir()
        yield disk
    finally:
        with suppress(subprocess.CalledProcessError):
            disk.unmount("--lazy")
        image.unlink()
