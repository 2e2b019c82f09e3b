"""Sessions in Valkey or Redis, so that any replica can serve any of them.

Nothing is cached between requests. Each waits for one script call, shared with the requests that arrive beside it, and
its end is reported with a later one.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from time import monotonic
from typing import Any

import orjson
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from fsmcp.wrapper.errors import StartupError, Unavailable
from fsmcp.wrapper.sessions.session import Session, SessionStore, UnknownSession

logger = logging.getLogger(__name__)

ORDER_KEY = "fsmcp:sessions"
CANCEL_CHANNEL = "fsmcp:cancel"
TIMEOUT_SECONDS = 2
RELEASE_DELAY_SECONDS = 0.05
EVICTION_PATIENCE_SECONDS = 0.3


class RedisStore(SessionStore):
    def __init__(self, url: str, capacity: int, *, lease_seconds: float) -> None:
        try:
            # One retry at once, because a store that restarted leaves a dead connection in the pool.
            retry = Retry(NoBackoff(), 1, supported_errors=(RedisConnectionError,))
            self._redis = Redis.from_url(url, decode_responses=True, retry=retry, socket_keepalive=True)
        except ValueError as error:
            raise StartupError(f"SESSION_STORE_URL: {error}") from None
        self._script = self._redis.register_script(files(__package__).joinpath("redis.lua").read_text())
        self._capacity = capacity
        self._replica = (secrets.token_hex(6), lease_seconds)
        self._in_use: dict[str, Session] = {}
        self._released: set[str] = set()
        self._queue: list[tuple[tuple[Any, ...], asyncio.Future[Any]]] = []
        self._wake = asyncio.Event()
        self._release_timer: asyncio.TimerHandle | None = None
        self._down = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._send_batches()), asyncio.create_task(self._hear_cancellations())]
        try:
            yield
        finally:
            if self._released:
                with suppress(Unavailable):
                    await self.count()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self._redis.aclose()

    async def _add(self, session: Session) -> list[str]:
        record = orjson.dumps(session.to_record()).decode()
        deadline = monotonic() + EVICTION_PATIENCE_SECONDS
        while True:
            patient = monotonic() < deadline
            evicted: list[str] | None = await self._ask(
                "add", session.id, session.owner, record, session.requests, self._capacity, patient
            )
            if evicted is not None:
                return evicted
            await asyncio.sleep(RELEASE_DELAY_SECONDS / 2)

    async def _remove(self, session: Session) -> None:
        await self._ask("drop", session.id)

    async def acquire(self, session_id: str, owner: str, marks: Sequence[str] = ()) -> Session:
        # Counted before the store answers, so that no release from an earlier request can undo the new lease.
        session = self._in_use.get(session_id) or Session(session_id, owner, "", 0, 0)
        self._in_use[session_id] = session
        session.users += 1
        self._released.discard(session_id)
        try:
            if not (flat := await self._ask("acquire", session_id, owner, *marks)):
                raise UnknownSession
            fields = dict(zip(flat[::2], flat[1::2], strict=True))
            session.revision = _revision(fields["record"])
            session.requests = fields.get("requests", "")
            session.state = {name[6:]: orjson.loads(text) for name, text in fields.items() if name.startswith("state:")}
        except BaseException:
            self.release(session)
            raise
        return session

    def release(self, session: Session) -> None:
        session.users -= 1
        if session.users:
            return
        del self._in_use[session.id]
        # Even if it was refused: its arrival took an earlier request's release off the list.
        self._released.add(session.id)
        if not self._release_timer:
            self._release_timer = asyncio.get_running_loop().call_later(RELEASE_DELAY_SECONDS, self._wake.set)

    async def remember(
        self, session: Session, adapter: str, state: dict[str, Any], replacing: Mapping[str, Any] | None
    ) -> bool:
        expected = replacing is not None and orjson.dumps(replacing).decode()
        stamp = secrets.token_hex(8)
        newer = await self._ask("remember", session.id, adapter, orjson.dumps(state).decode(), expected, stamp)
        if newer is None:
            raise UnknownSession
        session.state = session.state | {adapter: orjson.loads(newer) if newer else state}
        return not newer

    async def count(self) -> int:
        return int(await self._ask("count"))

    async def check(self) -> None:
        # A write, since a store that has become a read-only replica still counts.
        await self._ask("drop", "")

    async def cancel(self, session: Session, request_id: str | int) -> None:
        session.cancel(request_id)
        # Even if the call runs here, since its first attempt may still run elsewhere.
        await self._ask("publish", CANCEL_CHANNEL, orjson.dumps([session.id, request_id]).decode())

    def _ask(self, *operation: Any) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        self._queue.append((operation, answer))
        self._wake.set()
        return answer

    async def _send_batches(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            if self._release_timer:
                self._release_timer.cancel()
                self._release_timer = None
            queue, self._queue = self._queue, []
            releases, self._released = [("release", session_id) for session_id in self._released], set()
            if not (queue or releases):
                continue
            try:
                results = (await self._send([*releases, *(operation for operation, _ in queue)]))[len(releases) :]
            except Unavailable as error:
                results = [Unavailable(str(error)) for _ in queue]
            for (_, answer), result in zip(queue, results, strict=True):
                if not answer.done():
                    (answer.set_exception if isinstance(result, Unavailable) else answer.set_result)(result)

    async def _send(self, operations: list[tuple[Any, ...]]) -> list[Any]:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                results: list[Any] = await self._script([ORDER_KEY], [*self._replica, orjson.dumps(operations)])
        except Exception as error:
            if not self._down:
                logger.error("[Session] The session store is down: %r", error)
            self._down = True
            raise Unavailable(f"The session store is down ({type(error).__name__}). Try again shortly.") from None
        if self._down:
            logger.info("[Session] The session store is back")
        self._down = False
        return results

    async def _hear_cancellations(self) -> None:
        """A cancellation may reach another replica than the call that it means."""
        while True:
            with suppress(RedisError, OSError, ValueError, TypeError):
                async with self._redis.pubsub(ignore_subscribe_messages=True) as channel:
                    await channel.subscribe(CANCEL_CHANNEL)
                    async for message in channel.listen():
                        session_id, request_id = orjson.loads(message["data"])
                        if session := self._in_use.get(session_id):
                            session.cancel(request_id)
            await asyncio.sleep(1)


def _revision(record: str) -> str:
    try:
        return Session.from_record(orjson.loads(record)).revision
    except ValueError:
        raise UnknownSession from None
