"""Every tool on an input and on ten times that input, and costs that must not grow with what is stored."""

import itertools
import time
from functools import partial

from benchmarks import inputs, report, servers
from benchmarks.clients import HttpClient, message, open_sessions

ALL = 10**6
SMALL_BYTES = 500_000


def work(base, scale):
    """For each tool, a function that times it on one client and then puts things back."""
    top, size = f"x{scale}", SMALL_BYTES * scale
    for number in range(scale):
        inputs.copy_tree(servers.NODE_MODULES / "eslint", base / f"{top}/tree/{number}")
    for number in range(1000 * scale):
        inputs.write(base / f"{top}/wide/{number}", "")
    inputs.write(base / f"{top}/text", content := inputs.editable(size))
    tree, text, wide, spare, picture = (f"{top}/{name}" for name in ("tree", "text", "wide", "spare", "picture.png"))
    (base / picture).write_bytes(inputs.picture(size))
    files = [
        str(path.relative_to(base)) for n in range(scale) for path in sorted(base.glob(f"{tree}/{n}/lib/rules/a*.js"))
    ]

    def plain(tool, **arguments):
        return lambda client: client.timed(tool, **arguments)[0]

    def undone(tool, measure=0, **arguments):
        return lambda client: (client.timed(tool, **arguments)[0], client.timed("undo_change")[0])[measure]

    def extract(client):
        if not (base / f"{top}.zip").exists():
            client.call("create_archive", source=tree, destination=f"{top}.zip")
        return undone("extract_archive", source=f"{top}.zip", destination=spare)(client)

    def diff(client):
        client.call("replace_in_files", **rename)
        seconds = client.timed("show_diff", id=int(client.call("list_changes", limit=1).split()[0]))[0]
        client.call("undo_change")
        return seconds

    moves = [{"action": "move", "path": f"{wide}/{n}", "destination": f"{spare}/{n}"} for n in range(100 * scale)]
    rename = {"path": tree, "query": "sourceCode", "replacement": "source", "wholeWord": True}
    return {
        "read_file": plain("read_file", path=text),
        "read_text_file": plain("read_text_file", path=text, lineNumbers=True),
        "read_multiple_files": plain("read_multiple_files", paths=files),
        "read_media_file": plain("read_media_file", path=picture),
        "get_file_info": plain("get_file_info", path=tree),
        "write_file": undone("write_file", path=spare, content=content),
        "edit_file": undone("edit_file", path=text, edits=[{"oldText": inputs.MARK, "newText": ""}]),
        "create_directory": undone("create_directory", path=spare + "/d" * 2 * scale),
        "list_directory": plain("list_directory", path=wide, limit=ALL),
        "list_directory_with_sizes": plain("list_directory_with_sizes", path=wide, limit=ALL),
        "tree": plain("tree", path=tree, limit=ALL),
        "directory_tree": plain("directory_tree", path=tree, limit=ALL),
        "search_files": plain("search_files", path=tree, pattern="*.js", limit=ALL),
        "search_content": plain("search_content", path=tree, query="sourceCode", limit=ALL),
        "search_documents": plain("search_documents", path=tree, query="source code of a rule"),
        "replace_in_files": undone("replace_in_files", **rename),
        "undo_change": undone("replace_in_files", 1, **rename),
        "show_diff": diff,
        "batch_changes": undone("batch_changes", changes=moves),
        "list_changes": plain("list_changes", limit=20 * scale),
        "move_file": undone("move_file", source=tree, destination=spare),
        "copy_file": undone("copy_file", source=tree, destination=spare),
        "delete_file": undone("delete_file", path=tree, recursive=True),
        "create_archive": undone("create_archive", source=tree, destination=f"{spare}.zip"),
        "extract_archive": extract,
        "set_base_directory": lambda client: (
            plain("set_base_directory", path=f"deep{'/d' * scale}")(client),
            client.call("set_base_directory", path="."),
        )[0],
    }


def by_input(base):
    small, large, rows = work(base, 1), work(base, 10), []
    with servers.fsmcp_http(base) as server, servers.fsmcp_stdio(base) as stdio:
        clients = (HttpClient(server.port).initialize(), stdio)
        for tool in small:
            times = report.medians(
                [partial(size[tool], client) for client in clients for size in (small, large)], 0.6, 3
            )
            growth = times[1] / times[0]
            rows.append([f"`{tool}`", *map(report.ms, times), f"{growth:.1f}×", report.verdict("12×", growth <= 12)])
    columns = ["Tool", "HTTP, ms", "Ten times", "stdio, ms", "Ten times", "HTTP grows", "At most"]
    return report.table("Every tool on ten times the input", columns, rows)


def ark_query(client):
    started = time.perf_counter()
    client.initialize().call("set_base_directory", path="project")
    client.call("write_file", path="notes.md", content="notes")
    client.call("list_directory", path=".")
    client.call("read_file", path="notes.md")
    client.delete()
    return time.perf_counter() - started


def fill_history(port, count):
    clients = [HttpClient(port).initialize() for _ in range(2)]
    for number, client in zip(range(count), itertools.cycle(clients)):
        if number >= len(clients):
            client.receive()
        arguments = {"path": f"old/{number % 100}", "content": str(number)}
        client.socket.sendall(client.frame(message("tools/call", {"name": "write_file", "arguments": arguments})))
    for client in clients:
        client.receive()
    if int(clients[0].call("list_changes", limit=1).split()[0]) < count:
        raise RuntimeError("The history is not as long as it should be")


def by_state(base):
    with servers.fsmcp_http(base / "few") as few, servers.fsmcp_http(base / "many", MAX_SESSIONS=20_000) as many:
        for server, sessions, changes in ((few, 10, 10), (many, 10_000, 100_000)):
            open_sessions(server.port, sessions)
            fill_history(server.port, changes)
        clients = [HttpClient(server.port).initialize() for server in (few, many)]
        content = inputs.text(4096)
        writes = report.medians([lambda c=c: c.timed("write_file", path="f", content=content)[0] for c in clients], 0.5)
        queries = report.medians([partial(ark_query, client) for client in clients], 4)
    rows = [
        [
            name,
            *map(report.ms, times),
            f"{times[1] / times[0]:.2f}×",
            report.verdict("1.5×", times[1] <= 1.5 * times[0]),
        ]
        for name, times in (
            ("An ARK query; 10 and 10,000 sessions", queries),
            ("A write; 10 and 100,000 changes", writes),
        )
    ]
    return report.table("With much on file", ["Work", "Few, ms", "Many, ms", "Grows", "At most"], rows)


def run(base, charts):
    yield by_input(base / "input")
    yield by_state(base)
