"""The files that are worked on. They come from real packages, not from a generator."""

import io
import math
import random
import shutil
import sysconfig
from functools import cache
from pathlib import Path

from PIL import Image

from benchmarks.servers import NODE_MODULES

STDLIB = Path(sysconfig.get_path("stdlib"))
MARK = "# the line to edit: 0\n"


@cache
def _source():
    return "".join(path.read_text() for path in sorted(STDLIB.glob("*.py"))).encode("ascii", "ignore").decode()


def text(size):
    """Python source of this many bytes."""
    return (_source() * (size // len(_source()) + 1))[: size - 1] + "\n"


def editable(size):
    return text(size // 2) + MARK + text(size // 2 - len(MARK))


def picture(size):
    """A PNG of about this many bytes. It is noise, which does not compress."""
    side, file = math.isqrt(size), io.BytesIO()
    Image.frombytes("L", (side, side), random.Random(0).randbytes(side * side)).save(file, "PNG")
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def _skip_links(folder, names):
    return [name for name in names if Path(folder, name).is_symlink() or name in ("__pycache__", "site-packages")]


def copy_tree(source, target):
    shutil.copytree(source, target, ignore=_skip_links, dirs_exist_ok=True)


def real_trees(base):
    """`node`, a node_modules; `python`, this Python's library and packages."""
    copy_tree(NODE_MODULES, base / "node")
    copy_tree(STDLIB, base / "python")
    copy_tree(sysconfig.get_path("purelib"), base / "python/packages")
    for path in [*(base / "python").rglob("*")]:
        # ripgrep cannot read documents, and gives up on a binary at once, so neither would be a fair race.
        if path.is_file() and (b"\0" in (head := path.read_bytes()[:8192]) or head.startswith(b"%PDF")):
            path.unlink()


def describe(tree):
    sizes = [path.stat().st_size for path in tree.rglob("*") if path.is_file()]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB"
