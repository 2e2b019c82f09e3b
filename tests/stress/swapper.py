"""As a program, swaps folders and files in a workspace for links that lead out of it, until its input closes."""

import ctypes
import os
import select
import shutil
import sys
from contextlib import suppress

AT_FDCWD, RENAME_EXCHANGE = -100, 2
FOLDERS = ("d", "e/sub")
FILES = ("f.txt", "e/f.txt")


def main(workspace, outside):
    exchange = ctypes.CDLL(None).renameat2
    os.chdir(workspace)
    swaps = 0
    while not select.select([sys.stdin], [], [], 0.0002)[0]:
        for number, name in enumerate(FOLDERS + FILES):
            # The tools move and delete these too, so each is put back as need be. The spare is out of their reach.
            spare = f"../spare{number}"
            with suppress(OSError):
                if not os.path.islink(name) and not os.path.islink(spare):
                    if os.path.lexists(spare):
                        shutil.rmtree(spare) if os.path.isdir(spare) else os.unlink(spare)
                    os.symlink(outside if name in FOLDERS else f"{outside}/f.txt", spare)
                if os.path.islink(name) and os.path.islink(spare):
                    os.unlink(spare)
                for missing in (path for path in (name, spare) if not os.path.lexists(path)):
                    make(missing, name in FOLDERS)
            swaps += not exchange(AT_FDCWD, name.encode(), AT_FDCWD, spare.encode(), RENAME_EXCHANGE)
    print(swaps)


def make(path, is_folder):
    if is_folder:
        os.mkdir(path)
    with open(f"{path}/f.txt" if is_folder else path, "x") as file:
        file.write("inside text\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
