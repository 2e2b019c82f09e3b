"""The worker process. A request is JSON. An answer is a result as bytes, or one byte for a failure and its cause."""

import json
from time import monotonic
from typing import Any, BinaryIO

from fsmcp.adapters.filesystem.documents.pool import serve
from fsmcp.adapters.filesystem.errors import FileError, may_pass

MEMORY_BYTES = 384 * 1024 * 1024
REFUSED, FAILED = b"-", b"?"
TOO_COMPLEX = (
    f"it needs more than {MEMORY_BYTES // 2**20} MiB to convert, or it crashed the converter. Split it, or export it "
    "as text"
)


def answer(descriptor: int, message: bytes) -> bytes:
    request = json.loads(message)
    try:
        with open(descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return _run(file, request)
    except FileError as error:
        return REFUSED + str(error).encode(errors="replace")
    except MemoryError:
        return FAILED + TOO_COMPLEX.encode()
    except ImportError as error:
        return FAILED + f"the server could not load {error.name}. Try again, and tell the operator if it lasts".encode()
    except Exception as error:
        if isinstance(error, OSError) and may_pass(error):
            return FAILED + f"the volume or the machine failed: {error.strerror}. Try again".encode()
        # Each library has errors of its own for bytes that it cannot make sense of.
        form = request.get("form", "picture")
        return REFUSED + f"it is damaged, or is not a {form} file. Get a good copy, or rename it if it is text".encode()


def _run(file: BinaryIO, request: dict[str, Any]) -> bytes:
    # Imported here, because the server imports this module too.
    if request["task"] == "picture":
        from fsmcp.adapters.filesystem.documents.pictures import picture

        return picture(file, request["page"]).to_bytes()
    from fsmcp.adapters.filesystem.documents.convert import convert
    from fsmcp.adapters.filesystem.documents.output import Allowance, Output

    allowance = Allowance(monotonic() + request["seconds"], *request["ocr"])
    pages = range(*request["pages"]) if request["pages"] else None
    output = Output(allowance, pages, request["sheet"], request["rows"])
    return convert(file, request["form"], output).to_bytes()


if __name__ == "__main__":
    serve(answer, memory=MEMORY_BYTES)
