"""The Node programs that `npm install --prefix tests/node` brings."""

from pathlib import Path

from tests.support import need, skip_or_fail

FOLDER = Path(__file__).parent


def node(script):
    if not (FOLDER / "node_modules").is_dir():
        skip_or_fail("the packages in tests/node/package.json are not installed")
    return [need("node"), FOLDER / script]
