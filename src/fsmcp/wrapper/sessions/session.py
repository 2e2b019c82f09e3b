"""A session, and what every store of sessions promises."""

import asyncio
import logging
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import blake2s
from typing import Any, Protocol, Self

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from fsmcp.wrapper import metrics
from fsmcp.wrapper.caller import Caller
from fsmcp.wrapper.errors import Refusal

logger = logging.getLogger(__name__)

RECORD_VERSION = 1


class Cancellable(Protocol):
    """A request in flight."""

    @property
    def request_id(self) -> str | int | None: ...

    def cancel(self) -> None: ...


@dataclass(slots=True, eq=False)
class Session:
    """What lasts between the requests of one client."""

    id: str
    owner: str
    revision: str
    created: float
    accessed: float
    state: dict[str, Any] = field(default_factory=dict)
    """Each adapter's own JSON, by the adapter's name."""
    requests: str = ""
    """The marks of its first and latest requests: see `requests.py`."""
    users: int = 0
    """Requests in flight in this process."""
    calls: set[Cancellable] = field(default_factory=set)
    """Not by id, which a retry shares with its first attempt."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    def new(cls, caller: Caller, revision: str, requests: str = "") -> Self:
        now = time.time()
        return cls(str(uuid.uuid4()), caller.owner, revision, now, now, requests=requests)

    @property
    def key(self) -> str:
        """Stands for the session where its id, which is a secret, must not be seen."""
        return blake2s(self.id.encode(), digest_size=16, person=b"session").hexdigest()

    def cancel(self, request_id: str | int) -> bool:
        """Whether this process was running such a request."""
        calls = [call for call in self.calls if call.request_id == request_id]
        for call in calls:
            call.cancel()
        return bool(calls)

    def to_record(self) -> dict[str, Any]:
        return {
            "version": RECORD_VERSION,
            "sessionId": self.id,
            "createdAt": _iso(self.created),
            "lastAccessed": _iso(self.accessed),
            "config": self.state,
            "protocolVersion": self.revision,
            "owner": self.owner,
            "requests": self.requests,
        }

    @classmethod
    def from_record(cls, record: Any) -> Self:
        match record:
            case {
                "version": version,
                "sessionId": str(session_id),
                "createdAt": str(created),
                "lastAccessed": str(accessed),
                "config": dict(state),
                "protocolVersion": revision,
                "owner": str(owner),
            } if (
                version == RECORD_VERSION
                and revision in HANDSHAKE_PROTOCOL_VERSIONS
                and all(isinstance(value, dict) for value in state.values())
            ):
                requests = str(record.get("requests", ""))
                return cls(session_id, owner, revision, _seconds(created), _seconds(accessed), state, requests)
        raise ValueError(f"not a session record of version {RECORD_VERSION}")


def _seconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    if not 1970 <= moment.year < 9999:
        raise ValueError("a time that could not be written back")
    return moment.timestamp()


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


class UnknownSession(Refusal):
    """The session does not exist, as far as this caller can tell."""

    def __init__(self) -> None:
        super().__init__(
            404, "Session not found: it ended, was evicted or lost, or is another caller's. Initialize again."
        )


class SessionStore(ABC):
    """Every change is durable before its method returns. A store that is down raises `Unavailable`."""

    @abstractmethod
    def running(self) -> AbstractAsyncContextManager[object]: ...

    @abstractmethod
    async def _add(self, session: Session) -> list[str]:
        """Returns the ids of the sessions evicted: the least recently used that have no request in flight."""

    @abstractmethod
    async def _remove(self, session: Session) -> None: ...

    @abstractmethod
    async def acquire(self, session_id: str, owner: str, marks: Sequence[str] = ()) -> Session:
        """Counts as a use by the marked requests, and holds off eviction until `release`. Raises `UnknownSession`."""

    @abstractmethod
    def release(self, session: Session) -> None: ...

    @abstractmethod
    async def remember(
        self, session: Session, adapter: str, state: dict[str, Any], replacing: Mapping[str, Any] | None
    ) -> bool:
        """False if another process has moved the state on from `replacing`. The session then holds the newer one."""

    @abstractmethod
    async def count(self) -> int: ...

    async def check(self) -> None:
        await self.count()

    async def cancel(self, session: Session, request_id: str | int) -> None:
        session.cancel(request_id)

    async def create(self, caller: Caller, revision: str, mark: str) -> Session:
        session = Session.new(caller, revision, mark)
        evicted = await self._add(session)
        logger.info("[Session] Creating new session %s", session.id)
        self._note_evictions(evicted)
        return session

    async def delete(self, session: Session) -> None:
        await self._remove(session)
        logger.info("[Session] Deleting session: %s", session.id)

    def _note_evictions(self, session_ids: list[str]) -> None:
        for session_id in session_ids:
            logger.info("[Session] Evicting oldest session: %s", session_id)
            metrics.SESSIONS_EVICTED.inc()
