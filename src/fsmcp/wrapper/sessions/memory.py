"""Sessions in memory, in the order of their last use. Enough for stdio, and the base of the file store."""

import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import islice
from typing import Any

from fsmcp.wrapper.sessions.requests import with_mark
from fsmcp.wrapper.sessions.session import Session, SessionStore, UnknownSession


class MemoryStore(SessionStore):
    """Keeps sessions for as long as the process runs."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._sessions: OrderedDict[str, Session] = OrderedDict()

    def running(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def _add(self, session: Session) -> list[str]:
        evicted = self._evict(down_to=self._capacity - 1)
        self._sessions[session.id] = session
        return evicted

    def _evict(self, down_to: int) -> list[str]:
        idle = (session.id for session in self._sessions.values() if not session.users)
        evicted = list(islice(idle, max(0, len(self._sessions) - down_to)))
        for session_id in evicted:
            del self._sessions[session_id]
        return evicted

    async def _remove(self, session: Session) -> None:
        self._sessions.pop(session.id, None)

    async def acquire(self, session_id: str, owner: str, marks: Sequence[str] = ()) -> Session:
        session = self._sessions.get(session_id)
        if session is None or session.owner != owner:
            raise UnknownSession
        self._sessions.move_to_end(session_id)
        session.accessed = time.time()
        session.users += 1
        for mark in marks:
            session.requests = with_mark(session.requests, mark)
        return session

    def release(self, session: Session) -> None:
        session.users -= 1

    async def remember(
        self, session: Session, adapter: str, state: dict[str, Any], replacing: Mapping[str, Any] | None
    ) -> bool:
        session.state = session.state | {adapter: state}
        return True

    async def count(self) -> int:
        return len(self._sessions)
