"""One replica dies in the middle of a change, and another goes on working on the same folder."""

import itertools
from contextlib import suppress

from tests.stress import saboteur
from tests.stress.rig import Connection, linux_only, report
from tests.stress.saboteur import CRASH, Orders
from tests.support import STRESS, Server, make_files

pytestmark = linux_only

NAMES = [f"{number % 7}/{number}.txt" for number in range(300)]
STRIDE = 40 if STRESS else 200


def contents(folder):
    return {(folder / name).read_text() for name in NAMES}


def test_a_copy_made_after_another_replica_died_in_a_large_replace_is_all_old_or_all_new(tmp_path):
    base, orders = tmp_path / "base", Orders.shared(tmp_path / "orders")
    left, copied = [], []
    with (
        Server(base, command=saboteur.command(tmp_path / "orders")) as doomed,
        Server(base, SESSION_FILE=tmp_path / "sessions/sessions.json") as survivor,
    ):
        for step in itertools.count(1, STRIDE):
            folder = base / f"w{step}"
            make_files(folder / "site", dict.fromkeys(NAMES, "old"))
            with (
                orders.held_down(),
                Connection(doomed, folder.name) as first,
                Connection(survivor, folder.name) as second,
            ):
                with orders.strike(step, CRASH), suppress(ConnectionError):
                    first.call("replace_in_files", path="site", query="old", replacement="new")
                if not orders.struck:
                    break
                left.append(contents(folder / "site"))
                second.call("copy_file", source="site", destination="copy")
                copied.append(contents(folder / "copy"))
                assert copied[-1] in ({"old"}, {"new"}), f"step {step}"
                assert contents(folder / "site") == copied[-1], f"step {step}"
        assert "Traceback" not in survivor.log
    assert {"old", "new"} in left, "some kill must leave the change half made"
    assert {"old"} in copied
    assert {"new"} in copied
    report(kills=len(left), half_made=left.count({"old", "new"}))
