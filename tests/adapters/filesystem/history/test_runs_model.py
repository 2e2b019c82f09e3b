"""Random runs, checked against a model that knows every file, folder and line by its identity."""

import itertools
import random
import shutil
from collections import Counter
from copy import deepcopy

from tests.adapters.filesystem.history.rig import attempt, files, listed, patch
from tests.support import STRESS, change_id, make_files, snapshot

FOLDERS = ["d", "e", "d/s", "e/s", "g h"]
FILES = [f"{folder}{name}" for folder in ("", *(f"{folder}/" for folder in FOLDERS)) for name in ("a", "b", "c c")]


class Collides(Exception):
    """The model knows of no way to keep both runs' work."""


class Folder:
    pass


class Model:
    """A file is a list of lines, each of which is unique. Every step notes how it is taken back."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.tree, self.inverses = {}, []
        for path in self.random.sample(FILES, 9):
            self.put(path, {"": self.lines(12)})

    def lines(self, count):
        return [f"line {next(self.numbers)}\n" for _ in range(count)]

    def contents(self):
        return {path: "".join(node).encode() if isinstance(node, list) else None for path, node in self.tree.items()}

    def below(self, path):
        return {name[len(path) :]: node for name, node in self.tree.items() if f"{name}/".startswith(f"{path}/")}

    def take(self, path):
        return {rest: self.tree.pop(path + rest) for rest in self.below(path)}

    def put(self, path, nodes):
        if path in self.tree:
            raise Collides
        parts = path.split("/")
        for parent in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
            if parent not in self.tree:
                self.tree[parent] = Folder()
                self.inverses.append(lambda parent=parent: self.drop_if_empty(parent))
        self.tree.update((path + rest, node) for rest, node in nodes.items())

    def drop_if_empty(self, path):
        if len(self.below(path)) == 1:
            del self.tree[path]

    def add(self, path, nodes):
        made = deepcopy(nodes)
        self.put(path, nodes)

        def remove():
            for rest in sorted(made, reverse=True):
                if isinstance(made[rest], Folder):
                    self.drop_if_empty(path + rest)
                elif self.tree.pop(path + rest, None) != made[rest]:
                    raise Collides

        self.inverses.append(remove)

    def move(self, source, destination):
        node = self.tree[source]
        self.put(destination, self.take(source))

        def move_back():
            if self.tree.get(destination) is not node:
                raise Collides
            self.put(source, self.take(destination))

        self.inverses.append(move_back)

    def delete(self, path):
        nodes = self.take(path)
        self.inverses.append(lambda: self.put(path, nodes))

    def splice(self, file, start, end, new):
        old, file[start:end] = file[start:end], new

        def splice_back():
            if new[0] not in file:
                raise Collides
            at = file.index(new[0])
            file[at : at + 1] = old

        self.inverses.append(splice_back)

    def step(self):
        """Takes a random step, and returns it as a batch would name it."""
        self.inverses = []
        path = self.random.choice(sorted(self.tree) or [None])
        node = self.tree.get(path)
        names = FOLDERS if isinstance(node, Folder) else FILES
        free = [name for name in names if name not in self.tree and not name.startswith(f"{path}/")]
        action = self.random.choice(
            ["edit", "edit", "edit", "append", "write", "move", "move", "copy", "delete", "mkdir"]
        )
        if action in ("edit", "append") and isinstance(node, list):
            at, new = self.random.randrange(len(node) or 1), self.lines(1)
            if action == "append" or not node:
                self.splice(node, len(node), len(node), new)
                return {"action": "write", "path": path, "content": new[0], "mode": "append"}
            step = {"action": "edit", "path": path, "oldText": node[at], "newText": new[0]}
            self.splice(node, at, at + 1, new)
            return step
        if action == "delete" and path:
            self.delete(path)
            return {"action": "delete", "path": path, "recursive": True}
        if action in ("move", "copy") and path and free:
            destination = self.random.choice(free)
            if action == "move":
                self.move(path, destination)
            else:
                self.add(destination, deepcopy(self.below(path)))
            return {"action": action, "path": path, "destination": destination}
        if action == "mkdir" and isinstance(node, Folder) and free:
            self.add(path := self.random.choice(free), {"": Folder()})
            return {"action": "mkdir", "path": path}
        free = [name for name in FILES if name not in self.tree]
        if action == "write" and free:
            self.add(path := self.random.choice(free), {"": self.lines(self.random.choice([0, 6, 6]))})
            return {"action": "write", "path": path, "content": "".join(self.tree[path])}
        return self.step()


def take(agent, step):
    """With the step's own tool."""
    arguments = dict(step)
    action = arguments.pop("action")
    if "destination" in arguments:
        arguments["source"] = arguments.pop("path")
    return change_id(agent.call("create_directory" if action == "mkdir" else f"{action}_file", **arguments))


def contents(folder):
    return {name: content for name, (_, content) in snapshot(folder).items()}


def worlds(server, folder, count):
    """For each seed: the model, its folder, and a way to connect as a run."""
    for seed in range(count * 10 if STRESS else count):
        model, place = Model(seed), folder / str(seed)
        make_files(place, {path: content for path, content in model.contents().items() if content is not None})
        print("seed", seed)
        path = f"/workspaces/{folder.name}/{seed}/mcp"
        yield model, place, lambda run, path=path: server.session(path=path, x_run=run)


def test_undoing_one_of_two_runs_gives_what_the_model_says_or_changes_nothing(server, folder):
    counts = Counter()
    for model, place, connect in worlds(server, folder, 100):
        agents, inverses = {run: connect(run) for run in "AB"}, []
        for run in ["A", *model.random.choices("AB", k=7)]:
            step = model.step()
            print(run, take(agents[run], step), step)
            if run == "A":
                inverses += model.inverses
        end = contents(place)
        assert end == model.contents()
        is_undone, text = attempt(agents["B"], "undo_change", run="A")
        counts[is_undone] += 1
        if not is_undone:
            assert "later work" in text
            assert contents(place) == end
            continue
        for inverse in reversed(inverses):
            inverse()
        assert contents(place) == model.contents()
        agents["A"].call("undo_change", id=change_id(text))
        assert contents(place) == end
    print(counts)
    assert counts[True] > counts[False] > 0


def mixed_history(model, agent, place):
    """Steps, batches and undos. Returns the files as they were before each change."""
    before = {}
    for _ in range(8):
        state = files(place)
        if model.random.random() < 0.3:
            steps = [model.step() for _ in range(4)]
            text = agent.call("batch_changes", changes=steps)
            number = change_id(text) if "This is change" in text else None
        else:
            number = take(agent, steps := model.step())
        print(number, steps)
        if number:
            before[number] = state
        if number and model.random.random() < 0.15:
            agent.call("undo_change", id=change_id(agent.call("undo_change", id=number)))
    return before


def test_any_history_can_be_read_patched_previewed_and_taken_back(server, folder, tmp_path):
    for model, place, connect in worlds(server, folder, 40):
        agent, start = connect("A"), snapshot(place)
        twin = shutil.copytree(place, tmp_path / place.name)
        before = mixed_history(model, agent, place)
        end = snapshot(place)
        for number, state in before.items():
            for path in model.random.sample(sorted(state), min(3, len(state))):
                assert agent.call("read_file", path=path, before=number).encode() == state[path], (number, path)

        apply(twin, agent.call("show_diff"))
        assert files(twin) == files(place)
        apply(twin, agent.call("undo_change", run="current", dryRun=True))
        assert snapshot(place) == end

        middle = model.random.choice(sorted(before))
        agent.call("undo_change", since=middle)
        assert files(place) == before[middle]
        if middle != min(before):
            agent.call("undo_change", run="current")
        assert snapshot(place) == start
        assert files(twin) == files(place)
        assert listed(agent.call("show_diff")) == []


def apply(folder, review):
    if "\n--- " in review or "\ndiff --git " in review:
        patch(folder, review)


def test_some_paths_and_then_the_rest_is_the_whole_run(server, folder):
    counts = Counter()
    for model, place, connect in worlds(server, folder, 40):
        agent, start, first = connect("A"), snapshot(place), files(place)
        mixed_history(model, agent, place)
        last = files(place)
        differing = sorted(path for path in first if first[path] != last.get(path))
        for path in model.random.sample(differing, min(2, len(differing))):
            is_undone, text = attempt(agent, "undo_change", run="current", only=[path])
            print(text)
            counts[is_undone] += 1
            if is_undone:
                assert files(place).get(path) == first[path]
        is_undone, text = attempt(agent, "undo_change", run="current")
        assert is_undone or "already undone" in text, text
        assert snapshot(place) == start
    print(counts)
    assert counts[True] > 4 * counts[False]


def test_a_batch_equals_its_steps_and_is_undone_as_one(server, folder, tmp_path):
    for model, place, connect in worlds(server, folder, 40):
        start = snapshot(place)
        single = shutil.copytree(place, folder / f"{place.name}-single")
        twin = shutil.copytree(place, tmp_path / place.name)
        steps = [model.step() for _ in range(12)]
        print(*steps, sep="\n")
        agent, one_by_one = connect("A"), server.session(f"{folder.name}/{single.name}")
        for step in steps:
            take(one_by_one, step)
        apply(twin, agent.call("batch_changes", changes=steps, dryRun=True))
        assert snapshot(place) == start
        agent.call("batch_changes", changes=steps)
        assert snapshot(place) == snapshot(single)
        assert files(twin) == files(place)
        undone = change_id(agent.call("undo_change"))
        assert snapshot(place) == start
        agent.call("undo_change", id=undone)
        assert snapshot(place) == snapshot(single)
