"""Random changes and undos beside another program, checked against the bytes that each change was seen to replace."""

import os
import random
from collections import Counter
from typing import NamedTuple

from tests.adapters.filesystem.history.rig import attempt, files
from tests.support import STRESS, b64, change_id

NAMES = ["a", "b", "c", "d/a", "d/b"]
SIZES = [64, 64, 64, 64, 1024 * 1024 + 64]


class Change(NamedTuple):
    id: int
    before: dict
    after: dict
    moves: bool
    touches: int
    """How often the other program had written until then."""

    @property
    def paths(self):
        return [name for name in NAMES if self.before.get(name) != self.after.get(name)]


class World:
    """All content is binary and of two sizes, so nothing merges, and sizes tell little."""

    def __init__(self, server, folder, links, seed):
        folder.mkdir()
        self.folder, self.links = folder, links
        self.agent = server.session(path=f"/workspaces/{folder.relative_to(server.base)}/mcp")
        self.random = random.Random(seed)
        self.changes, self.story, self.linked, self.touches = [], [f"seed {seed}"], {}, 0

    def content(self, size=None):
        return (b"\0" + self.random.randbytes(63).replace(b"\n", b".")) * ((size or self.random.choice(SIZES)) // 64)

    def step(self):
        name, destination = self.random.sample(NAMES, 2)
        return self.random.choice(
            [
                {"action": "write", "path": name, "content": b64(self.content()), "encoding": "base64"},
                {
                    "action": "write",
                    "path": name,
                    "content": b64(self.content(64)),
                    "encoding": "base64",
                    "mode": "append",
                },
                {"action": "move", "path": name, "destination": destination, "overwrite": True},
                {"action": "copy", "path": name, "destination": destination, "overwrite": True},
                {"action": "delete", "path": self.random.choice([name, "d"]), "recursive": True},
            ]
        )

    def call(self, tool, moves, **arguments):
        before = files(self.folder)
        is_done, text = attempt(self.agent, tool, **arguments)
        self.story.append(text)
        after = files(self.folder)
        if is_done and "This is change" in text:
            self.changes.append(Change(change_id(text), before, after, moves, self.touches))
        else:
            self.require(after == before)
        self.require(all(link.read_bytes() == content for link, content in self.linked.items()))
        return is_done

    def require(self, condition):
        assert condition, "\n".join(self.story)

    def change(self):
        step = self.step()
        action = step.pop("action")
        if "destination" in step:
            step["source"] = step.pop("path")
        self.call(f"{action}_file", action == "move", **step)

    def batch(self):
        steps = [self.step() for _ in range(3)]
        self.call("batch_changes", any(step["action"] == "move" for step in steps), changes=steps)

    def interfere(self):
        path = self.folder / self.random.choice(NAMES)
        if not path.exists():
            return
        way, status = self.random.choice(["link", "in place", "replace"]), path.stat()
        self.story.append(f"{way} {path}")
        if way == "link":
            link = self.links / f"{self.folder.name}-{len(self.linked)}"
            os.link(path, link)
            self.linked[link] = None
        else:
            self.touches += 1
            if way == "replace":
                path.unlink()
            path.write_bytes(self.content(status.st_size))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        self.linked = {link: link.read_bytes() for link in self.linked}

    def undo(self, counts):
        if not self.changes:
            return
        change, now = self.random.choice(self.changes[-4:]), files(self.folder)
        is_as_left = all(now.get(name) == change.after.get(name) for name in change.paths)
        if change.moves and not is_as_left and change.touches == self.touches:
            # Later appends would go back with the file, which this model does not follow.
            return
        force = not change.moves and self.random.random() < 0.2
        is_latest = change is self.changes[-1] and change.touches == self.touches
        self.story.append(f"undo {change.id}, force {force}")
        if not self.call("undo_change", change.moves, id=change.id, force=force):
            self.require(not is_latest)
            counts["refused"] += 1
            return
        counts["undone"] += 1
        result = files(self.folder)
        if force:
            self.require(all(result.get(name) == change.before.get(name) for name in change.paths))
            self.require(self.call("undo_change", change.moves, id=self.changes[-1].id))
            self.require(files(self.folder) == now)
            return
        for name in NAMES:
            if name in change.paths:
                self.require(result.get(name) == change.before.get(name))
                self.require(now.get(name) in (change.after.get(name), change.before.get(name)))
            else:
                self.require(result.get(name) == now.get(name))


def test_each_undo_gives_back_the_exact_bytes_or_changes_nothing(server, folder, tmp_path):
    counts = Counter()
    for seed in range(300 if STRESS else 15):
        world = World(server, folder / str(seed), tmp_path, seed)
        for _ in range(50):
            action = world.random.choice(["change"] * 3 + ["undo"] * 2 + ["batch", "interfere"])
            if action == "undo":
                world.undo(counts)
            else:
                getattr(world, action)()
    assert counts["undone"] > counts["refused"] > 0
