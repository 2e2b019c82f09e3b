"""A call of every tool and route that takes a path."""

import io
import zipfile
from urllib.parse import quote

import orjson


def zipped(files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return data.getvalue()


def reads(path):
    yield from ((tool, {"path": path}) for tool in ("read_file", "read_text_file", "read_media_file", "get_file_info"))
    yield from ((tool, {"path": path}) for tool in ("list_directory", "list_directory_with_sizes", "list_changes"))
    yield from ((tool, {"path": path}) for tool in ("tree", "directory_tree", "GET", "resources/read"))
    yield "read_multiple_files", {"paths": [path, path]}
    yield "search_files", {"path": path, "pattern": "*"}
    yield "search_content", {"path": path, "query": "text"}
    yield "search_documents", {"path": path, "query": "text"}
    yield "search_files", {"path": path, "duplicates": True, "details": True}
    yield "show_diff", {"path": path}
    yield "resources/list", {}
    yield "list_allowed_directories", {}


def writes(path, other):
    """`other` is a name to copy and move to and from. `pack.zip` must be in the workspace."""
    yield "copy_file", {"source": path, "destination": other, "overwrite": True}
    yield "create_archive", {"source": path, "destination": f"{other}.tar"}
    yield "extract_archive", {"source": path, "destination": f"{other}.unpacked"}
    yield "edit_file", {"path": path, "edits": [{"oldText": "text", "newText": "text."}]}
    yield "replace_in_files", {"path": path, "query": "text", "replacement": "text!"}
    yield "write_file", {"path": path, "content": "more text\n", "mode": "append"}
    yield "write_file", {"path": path, "content": "new text\n"}
    yield "PUT", {"path": path}
    yield "create_directory", {"path": path}
    yield "extract_archive", {"source": "pack.zip", "destination": path}
    yield "copy_file", {"source": "pack.zip", "destination": path, "overwrite": True}
    yield "move_file", {"source": path, "destination": other, "overwrite": True}
    yield "move_file", {"source": other, "destination": path, "overwrite": True}
    steps = [{"action": "copy", "path": path, "destination": f"{other}.copy", "overwrite": True}]
    yield "batch_changes", {"changes": [*steps, {"action": "write", "path": f"{other}.new", "content": "text"}]}
    yield "delete_file", {"path": path, "recursive": True}
    yield "undo_change", {"path": path, "force": True}
    yield "set_base_directory", {"path": path}


def attempt(connection, tool, arguments):
    """Whether it succeeded, and all that it said."""
    if tool in ("GET", "PUT"):
        status, body = connection.send(tool, f"/files/{quote(arguments['path'])}", b"uploaded text\n" * (tool == "PUT"))
        assert status < 500, body
        return status < 300, body.decode(errors="replace")
    if tool.startswith("resources/"):
        params = {"uri": f"file:///{quote(arguments['path'])}"} if arguments else {}
        message = {"jsonrpc": "2.0", "id": 1, "method": tool, "params": params}
        status, body = connection.send("POST", "/mcp", orjson.dumps(message))
        assert status == 200, body
        assert b"fault in the server" not in body
        return "result" in orjson.loads(body), body.decode()
    if tool == "set_base_directory":
        chosen, text = connection.attempt(tool, **arguments)
        if chosen:
            text += connection.attempt("search_content", query="text")[1]
            connection.call(tool, path=".")
        return chosen, text
    return connection.attempt(tool, **arguments)
