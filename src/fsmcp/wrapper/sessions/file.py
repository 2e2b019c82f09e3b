"""The default store: sessions in memory, and on disk before each reply.

Concurrent changes share one small append to the journal, and the session file is rewritten behind them, so the cost of
a call does not grow with the number of sessions.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from fsmcp.wrapper.errors import StartupError, Unavailable
from fsmcp.wrapper.sessions.disk import SessionFiles, is_full
from fsmcp.wrapper.sessions.memory import MemoryStore
from fsmcp.wrapper.sessions.requests import REUSED
from fsmcp.wrapper.sessions.session import Session

logger = logging.getLogger(__name__)

REWRITE_SECONDS = 0.8
WRITE_TIMEOUT_SECONDS = 10


class FileStore(MemoryStore):
    """Keeps sessions across restarts, for one process at a time."""

    def __init__(self, path: Path, capacity: int) -> None:
        super().__init__(capacity)
        self._files = SessionFiles(path)
        self._disk = asyncio.Lock()
        self._members: dict[str, bytes] = {}
        """Each session as the file shows it. Only those that were used since are encoded again."""
        self._stale: set[str] = set()
        self._behind = True
        self._batch: tuple[set[str], asyncio.Task[None]] | None = None
        self._memory_only: set[str] = set()
        """Sessions that a full volume had no room for."""
        self._fault: OSError | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            self._sessions.update((session.id, session) for session in self._files.open())
        except OSError as error:
            raise StartupError(f"SESSION_FILE: cannot use {self._files.path}: {error.strerror}") from None
        self._note_evictions(self._evict(down_to=self._capacity))
        self._stale.update(self._sessions)
        await self._rewrite()
        stopping = asyncio.Event()
        follower = asyncio.create_task(self._follow(stopping))
        try:
            yield
        finally:
            stopping.set()
            await follower
            self._behind = True
            await self._rewrite()
            self._files.close()

    async def _add(self, session: Session) -> list[str]:
        evicted = await super()._add(session)
        # In use until its id is sent, or a burst of others could evict it first.
        session.users += 1
        try:
            if not await self._journal(session.id, *evicted):
                self._memory_only.add(session.id)
        except Unavailable:
            await super()._remove(session)
            raise
        finally:
            session.users -= 1
        return evicted

    async def _remove(self, session: Session) -> None:
        await super()._remove(session)
        await self._journal(session.id)

    async def acquire(self, session_id: str, owner: str, marks: Sequence[str] = ()) -> Session:
        known = self._sessions.get(session_id)
        before = known.requests if known else ""
        session = await super().acquire(session_id, owner, marks)
        self._stale.add(session_id)
        if session.requests == REUSED and before != REUSED:
            # Once in a session's life. If the disk fails, the next rewrite saves it, so the request need not fail.
            with suppress(Unavailable):
                await self._journal(session_id)
        return session

    async def remember(
        self, session: Session, adapter: str, state: dict[str, Any], replacing: Mapping[str, Any] | None
    ) -> bool:
        before = session.state
        await super().remember(session, adapter, state, replacing)
        try:
            # If the disk has the old state, a crash would bring it back. A session that it lacks would only be lost.
            if not await self._journal(session.id) and session.id not in self._memory_only:
                raise Unavailable("The volume is full. Delete some files, or start a new session.")
        except Unavailable:
            session.state = before
            self._stale.add(session.id)
            raise
        return True

    async def check(self) -> None:
        try:
            await asyncio.to_thread(self._files.check)
            if self._fault and not is_full(self._fault):
                raise self._fault
        except OSError as error:
            # The next rewrite makes again what has been removed.
            self._behind = True
            raise _unavailable(error) from None

    async def _journal(self, *session_ids: str) -> bool:
        """Put these sessions on disk as they are now. False if the volume and the journal are both full."""
        if self._batch is None:
            members: set[str] = set()
            self._batch = members, asyncio.create_task(self._append(members))
        members, append = self._batch
        members.update(session_ids)
        self._stale.update(session_ids)
        try:
            async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                await asyncio.shield(append)
        except OSError as error:
            if is_full(error):
                return False
            raise _unavailable(error) from None
        return True

    async def _append(self, session_ids: set[str]) -> None:
        async with self._disk:
            self._batch = None
            self._encode(session_ids)
            entries = [
                b"{%b}" % self._members[i] if i in self._members else orjson.dumps({i: None}) for i in session_ids
            ]
            await asyncio.to_thread(self._files.append, entries)
            self._memory_only -= session_ids

    def _encode(self, session_ids: set[str]) -> None:
        for session_id in session_ids:
            self._behind = True
            if session := self._sessions.get(session_id):
                self._members[session_id] = orjson.dumps({session_id: session.to_record()})[1:-1]
            else:
                self._members.pop(session_id, None)
                self._memory_only.discard(session_id)

    async def _follow(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                await asyncio.wait_for(stopping.wait(), REWRITE_SECONDS)
            except TimeoutError:
                await self._rewrite()

    async def _rewrite(self) -> None:
        async with self._disk:
            stale, self._stale = self._stale, set()
            self._encode(stale)
            if not self._behind:
                return
            try:
                await asyncio.to_thread(self._files.rewrite, list(self._members.values()))
            except OSError as error:
                if not self._fault:
                    logger.error("[Session] Cannot write %s: %s", self._files.path, error.strerror)
                self._fault = error
            else:
                self._behind, self._fault = False, None
                self._memory_only.clear()


def _unavailable(error: OSError) -> Unavailable:
    return Unavailable(f"The session file cannot be written: {error.strerror or 'the volume does not answer'}.")
