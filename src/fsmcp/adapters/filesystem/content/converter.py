"""The helper process that turns documents into text. An answer is one byte for its outcome, then text."""

from fsmcp.adapters.filesystem.errors import FileError
from fsmcp.adapters.filesystem.storage.helpers import serve
from fsmcp.adapters.filesystem.text.documents import document_lines

MEMORY_BYTES = 384 * 1024 * 1024
MAX_TEXT_BYTES = 32 * 1024 * 1024
CONVERTED, FAILED = b"+", b"-"
TOO_COMPLEX = (
    f"it is damaged, or needs more than {MEMORY_BYTES // 2**20} MiB to convert. Split it, or export it as text"
)


def convert(descriptor: int, request: bytes) -> bytes:
    form, text = request.decode(), bytearray(CONVERTED)
    try:
        with open(descriptor, "rb", closefd=False) as file:
            for line in document_lines(file, form):
                text += line.encode(errors="replace") + b"\n"
                if len(text) > MAX_TEXT_BYTES:
                    raise FileError(f"its text is over {MAX_TEXT_BYTES // 2**20} MiB. Split it, or export it as text")
    except FileError as error:
        return FAILED + str(error).encode()
    except MemoryError:
        return FAILED + TOO_COMPLEX.encode()
    except Exception:
        return FAILED + f"it is damaged, or is not a {form} file. Get a good copy, or rename it if it is text".encode()
    return bytes(text)


if __name__ == "__main__":
    serve(convert, memory=MEMORY_BYTES)
