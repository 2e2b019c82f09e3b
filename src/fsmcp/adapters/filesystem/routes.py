"""`GET` and `PUT /files/{path}`: whole files in and out, streamed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import aiofiles.os
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fsmcp.adapters.filesystem import errors
from fsmcp.adapters.filesystem.history.change import Change
from fsmcp.adapters.filesystem.names import human_size, shown
from fsmcp.adapters.filesystem.storage.files import BLOCK_BYTES, BYTES_READ, File, Info
from fsmcp.adapters.filesystem.text.media import mime_type
from fsmcp.adapters.filesystem.workspace import Services, Workspace
from fsmcp.wrapper import Call, Route

T = TypeVar("T")

STALL_SECONDS = 30
CHUNK_BYTES = BLOCK_BYTES // 2
SMALL_CHUNK_BYTES = BLOCK_BYTES // 32
MAX_FAST_TRANSFERS = 32
"""A transfer holds its chunk for as long as its client stalls, so those beyond this many get small ones."""


class PreconditionFailed(errors.FileError):
    pass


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
    def __init__(self, services: Services) -> None:
        self._services = services
        # Threads of their own, so that transfers to a stalled volume hold up nothing else.
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="transfer")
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
        result: T = await aiofiles.os.wrap(function)(*arguments, executor=self._threads)
        return result

    async def _download(self, workspace: Workspace, request: Request, path: str) -> ASGIApp:
        location = await self._aside(workspace.find_file, path)
        file = await self._aside(workspace.cursor.open, location)
        headers = _SAFE_HEADERS | {"etag": _etag(file.info)}
        if _lists(request.headers.get("if-none-match"), file.info):
            file.close()
            return Response(status_code=304, headers=headers)
        return _Download(file, shown(location[-1]), headers, self._transfers)

    async def _upload(self, workspace: Workspace, request: Request, path: str) -> Response:
        upload = _Upload(workspace, request)
        try:
            await self._aside(upload.begin, path)
            pending, chunks = bytearray(), request.stream()
            with self._transfers.chunk_size() as size:
                while await _gather(chunks, pending):
                    if len(pending) >= size:
                        await self._aside(upload.write, pending)
                        pending.clear()
            await self._aside(upload.write, pending)
            return await self._aside(upload.finish)
        except TimeoutError:
            return JSONResponse({"error": {"message": f"No data came for {STALL_SECONDS} seconds."}}, 408)
        finally:
            await self._aside(upload.close)


class _Download(FileResponse):
    """Starlette serves ranges from a path, so it is given the path of the handle that confinement opened."""

    def __init__(self, file: File, name: str, headers: dict[str, str], transfers: _Transfers) -> None:
        self._file = file
        self._transfers = transfers
        path = f"/dev/fd/{file.descriptor}"
        super().__init__(path, 200, headers, mime_type(name), filename=name, stat_result=file.info.status)
        # Starlette would claim UTF-8 for any text.
        self.headers["content-type"] = mime_type(name)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        room = 0

        async def send_no_more_than_promised(event: Any) -> None:
            # A log may grow while it is being sent.
            nonlocal room
            if "headers" in event:
                room = int(dict(event["headers"]).get(b"content-length", 0))
            elif room >= 0:
                body = event["body"][:room]
                room -= len(body)
                BYTES_READ.inc(len(body))
                event = {"type": event["type"], "body": body, "more_body": bool(room and event.get("more_body"))}
                room = room or -1
            else:
                return
            await send(event)

        with self._file, self._transfers.chunk_size() as self.chunk_size:
            await super().__call__(scope, receive, send_no_more_than_promised)


class _Upload:
    """Each method runs on a thread."""

    def __init__(self, workspace: Workspace, request: Request) -> None:
        self._workspace = workspace
        self._headers = request.headers
        self._exit = ExitStack()

    def begin(self, path: str) -> None:
        if "content-range" in self._headers:
            raise errors.FileError("An upload replaces the whole file, so it cannot have a Content-Range.")
        self._target, present = self._workspace.locate_file(path)
        self._check_conditions(present)
        self._check_size(size := int(self._headers.get("content-length", 0)))
        staging = self._exit.enter_context(self._workspace.begin())
        self._staged, self._file = self._retrying(
            lambda: self._exit.enter_context(staging.stage_file(self._target, size))
        )

    def write(self, data: bytes) -> None:
        self._check_size(self._file.size + len(data))
        self._retrying(lambda: self._write_at_end(data))

    def finish(self) -> Response:
        # Never tried again: a sync that fails drops the data, and the next one reports success.
        info = self._file.seal()
        replaced, record = self._workspace.change(self._plan)
        body = {"path": self._workspace.show(self._target), "size": info.size, "change": record and record.id}
        return JSONResponse(
            body | {"undoable": bool(record and not record.lost)}, 200 if replaced else 201, {"etag": _etag(info)}
        )

    def close(self) -> None:
        self._exit.close()

    def _write_at_end(self, data: bytes) -> None:
        try:
            self._file.write(data)
        except OSError:
            self._file.truncate(self._file.size)
            raise

    def _plan(self, change: Change) -> bool:
        self._check_conditions(present := change.look(self._target))
        change.put(self._target, self._staged, replace=True)
        return present is not None

    def _retrying(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except OSError as error:
                self._workspace.make_room(error)

    def _check_size(self, size: int) -> None:
        if size > (most := self._workspace.settings.max_file_bytes):
            raise errors.TooLarge(f"An upload may be up to {human_size(most)} (MAX_FILE_BYTES). Split the file.")

    def _check_conditions(self, present: Info | None) -> None:
        wanted = self._headers.get("if-match")
        if _lists(self._headers.get("if-none-match"), present) or (wanted and not _lists(wanted, present)):
            raise PreconditionFailed("The file is not as If-Match or If-None-Match requires, so it was left alone.")


async def _gather(chunks: AsyncIterator[bytes], pending: bytearray) -> bool:
    """False at the end of the body."""
    chunk = await asyncio.wait_for(anext(chunks), STALL_SECONDS)
    pending += chunk
    return bool(chunk)


def _etag(info: Info) -> str:
    return f'"{info.status.st_ino:x}-{info.size:x}-{info.status.st_mtime_ns:x}"'


def _lists(condition: str | None, info: Info | None) -> bool:
    return bool(condition and info and (condition == "*" or _etag(info) in condition))
