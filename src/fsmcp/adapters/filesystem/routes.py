"""`GET` and `PUT /files/{path}`: whole files in and out, streamed."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fsmcp.adapters.filesystem import errors, preconditions
from fsmcp.adapters.filesystem.history.reads import fingerprint
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.names import human_size, show, shown
from fsmcp.adapters.filesystem.preconditions import PreconditionFailed
from fsmcp.adapters.filesystem.store.api import BLOCK_BYTES, File, Info
from fsmcp.adapters.filesystem.store.transaction import NewFile, Transaction
from fsmcp.adapters.filesystem.text.media import mime_type
from fsmcp.adapters.filesystem.workspace import IN_THE_BASE, Services, Workspace, require_file
from fsmcp.wrapper import Call, Route

T = TypeVar("T")

STALL_SECONDS = 30
CHUNK_BYTES = BLOCK_BYTES // 2
SMALL_CHUNK_BYTES = BLOCK_BYTES // 32
MAX_FAST_TRANSFERS = 32
"""A transfer holds its chunk for as long as its client stalls, so those beyond this many get small ones."""

_STATUSES = {
    errors.NotFound: 404,
    errors.Denied: 403,
    errors.Conflict: 409,
    PreconditionFailed: 412,
    errors.TooLarge: 413,
    errors.VolumeFault: 503,
    errors.VolumeFull: 507,
    errors.FileError: 400,
}
# A browser must never run what a caller uploaded as a page of this server.
_SAFE_HEADERS = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox",
    "cache-control": "private, no-cache",
}


class _Transfers:
    """Counts the transfers under way."""

    def __init__(self) -> None:
        self._count = 0

    @contextmanager
    def chunk_size(self) -> Iterator[int]:
        self._count += 1
        try:
            yield CHUNK_BYTES if self._count <= MAX_FAST_TRANSFERS else SMALL_CHUNK_BYTES
        finally:
            self._count -= 1


class FileRoutes:
    """The two routes, and the threads that serve them."""

    def __init__(self, services: Services) -> None:
        self._services = services
        # Threads of their own, so that transfers to a stalled volume hold up nothing else.
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="transfer")
        self._commits = ThreadPoolExecutor(64, thread_name_prefix="transfer-commit")
        self._transfers = _Transfers()
        self.routes = (
            Route(method="GET", prefix="files", tool="read_file", handle=partial(self._answer, self._download)),
            Route(method="PUT", prefix="files", tool="write_file", handle=partial(self._answer, self._upload)),
        )

    async def _answer(
        self, handle: Callable[[Workspace, Request, str], Awaitable[ASGIApp]], call: Call, request: Request, path: str
    ) -> ASGIApp:
        try:
            with Workspace(self._services, call) as workspace:
                return await handle(workspace, request, path)
        except errors.FileError as error:
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return JSONResponse({"error": {"message": str(error)}}, status)

    async def _aside(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def _download(self, workspace: Workspace, request: Request, path: str) -> ASGIApp:
        location = await self._aside(workspace.find_file, path)
        file = await self._aside(lambda: workspace.tree.open(location))
        with ExitStack() as unless_sent:
            unless_sent.enter_context(file)
            headers = _SAFE_HEADERS | preconditions.validators(file.info) | {"accept-ranges": "bytes"}
            is_get = request.method == "GET"
            is_wanted = preconditions.check(request.headers, file.info, is_read=True)
            part = preconditions.wanted_range(request.headers, file.info) if is_get and is_wanted else None
            if part is not None and not part:
                return Response(status_code=416, headers={"content-range": f"bytes */{file.size}"})
            if is_get:
                await self._aside(lambda: workspace.reads.note(location, fingerprint(file)))
            if not is_wanted:
                return Response(status_code=304, headers=headers)
            if part:
                headers["content-range"] = f"bytes {part[0]}-{part[-1]}/{file.size}"
            name, sent = shown(location[-1]), part or range(file.size)
            headers |= {"content-type": mime_type(name), "content-disposition": _attachment(name)}
            headers["content-length"] = str(len(sent))
            unless_sent.pop_all()
        chunks = self._chunks(file, sent if is_get else range(0))
        return partial(_send_and_close, StreamingResponse(chunks, 206 if part else 200, headers), chunks, file)

    async def _chunks(self, file: File, part: range) -> AsyncGenerator[bytes, None]:
        with self._transfers.chunk_size() as size:
            for start in part[::size]:
                yield await self._aside(file.read, start, min(size, part.stop - start))

    async def _upload(self, workspace: Workspace, request: Request, path: str) -> Response:
        codings = {coding.strip().lower() for coding in request.headers.getlist("content-encoding")}
        if codings - {"", "identity"}:
            message = "An upload is stored as it is sent, so it cannot have a Content-Encoding. Send the plain bytes."
            return JSONResponse({"error": {"message": message}}, 415, {"accept-encoding": "identity"})
        upload = _Upload(workspace, request)
        try:
            await self._aside(upload.begin, path)
            pending, chunks = bytearray(), request.stream()
            with self._transfers.chunk_size() as size:
                while await _gather(chunks, pending):
                    if len(pending) >= size:
                        await self._aside(upload.write, pending)
                        pending.clear()
            # It may wait for locks and syncs, which must not hold up the threads that move bytes.
            return await asyncio.get_running_loop().run_in_executor(self._commits, upload.finish, bytes(pending))
        except TimeoutError:
            return JSONResponse({"error": {"message": f"No data came for {STALL_SECONDS} seconds."}}, 408)
        finally:
            await self._aside(upload.close)


async def _send_and_close(
    response: Response, chunks: AsyncGenerator[bytes, None], file: File, scope: Scope, receive: Receive, send: Send
) -> None:
    with file:
        async with aclosing(chunks):
            await response(scope, receive, send)


def _attachment(name: str) -> str:
    quoted = quote(name)
    return f'attachment; filename="{name}"' if quoted == name else f"attachment; filename*=utf-8''{quoted}"


class _Upload:
    """One `PUT`. Each method runs on a thread. A small body is written in one go, as `write_file` would."""

    def __init__(self, workspace: Workspace, request: Request) -> None:
        self._workspace = workspace
        self._headers = request.headers
        self._length = int(self._headers.get("content-length", 0))
        self._file: NewFile | None = None
        self._exit = ExitStack()

    def begin(self, path: str) -> None:
        if "content-range" in self._headers:
            raise errors.FileError("An upload replaces the whole file, so it cannot have a Content-Range.")
        self._target, present = self._workspace.locate_file(path)
        preconditions.check(self._headers, present, is_read=False)
        self._check_size(self._length)
        if self._length > CHUNK_BYTES:
            self._file = self._retrying(self._stage, self._length)

    def write(self, data: bytes) -> None:
        file = self._file = self._file or self._retrying(self._stage, 0)
        self._check_size(file.size + len(data))
        self._retrying(partial(file.write, data), max(len(data), self._length - file.size))

    def finish(self, rest: bytes) -> Response:
        self._check_size(len(rest))
        if self._file:
            self.write(rest)
        staged = self._file.finish() if self._file else None
        present: Info | None = None
        info: Info | None = None

        def plan(transaction: Transaction) -> Outcome:
            nonlocal present, info
            present = transaction.info(self._target)
            if present:
                require_file(self._target, present)
            if any(name.startswith("if-") for name in self._headers):
                preconditions.check(self._headers, present, is_read=False)
                transaction.rely_on(self._target)
            if staged:
                transaction.put(self._target, staged)
            else:
                transaction.write(self._target, rest)
            info = transaction.info(self._target)
            return Outcome("")

        record = self._workspace.change(plan).record
        assert record
        assert info
        body = {"path": show(self._target), "size": info.size, "change": record.id}
        body["undoable"] = not (record.lost or record.is_stub)
        if not record.workspace:
            body["note"] = IN_THE_BASE
        return JSONResponse(body, 200 if present else 201, {"etag": preconditions.validators(info)["etag"]})

    def close(self) -> None:
        self._exit.close()

    def _stage(self) -> NewFile:
        """In a transaction that is never committed, so that the file outlasts each try of the one that is."""
        with ExitStack() as on_failure:
            staging = on_failure.enter_context(self._workspace.own_tree.begin())
            staging.require_room(self._target, self._length)
            file = on_failure.enter_context(staging.new_file(self._target))
            self._exit.enter_context(on_failure.pop_all())
        return file

    def _retrying(self, attempt: Callable[[], T], needed: int) -> T:
        while True:
            try:
                return attempt()
            except errors.VolumeFull as error:
                if not self._workspace.recorder.room.make(error, self._target, needed):
                    raise

    def _check_size(self, size: int) -> None:
        most = self._workspace.settings.max_file_bytes
        if size > most:
            raise errors.TooLarge(f"An upload may be up to {human_size(most)} (MAX_FILE_BYTES). Split the file.")


async def _gather(chunks: AsyncIterator[bytes], pending: bytearray) -> bool:
    """False at the end of the body."""
    chunk = await asyncio.wait_for(anext(chunks), STALL_SECONDS)
    pending += chunk
    return bool(chunk)
