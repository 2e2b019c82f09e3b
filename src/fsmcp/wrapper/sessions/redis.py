"""Sessions in Valkey or Redis, so that any replica can serve any of them.

Nothing is cached between requests. Each waits for one script call, shared with the requests that arrive beside it, and
its end is reported with a later one.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import Any

import orjson
from cachetools import TTLCache
from redis.exceptions import NoPermissionError, RedisError

from fsmcp.wrapper.errors import Unavailable
from fsmcp.wrapper.sessions.redis_link import HEARTBEAT_SECONDS, Operation, RedisLink
from fsmcp.wrapper.sessions.session import Session, SessionStore, UnknownSession

logger = logging.getLogger(__name__)

CANCEL_CHANNEL = "fsmcp:cancel"
RELEASE_DELAY_SECONDS = 0.05
EVICTION_PATIENCE_SECONDS = 0.3
WAIT = "wait"
"""The store's answer to an operation that it will take in a moment."""
WAIT_SECONDS = 5
RESEND_SECONDS = 0.025
LOG_AGAIN_SECONDS = 60


class RedisStore(SessionStore):
    """Gathers the operations of concurrent requests into batches for the store."""

    def __init__(self, url: str, capacity: int, *, lease_seconds: float) -> None:
        self._link = RedisLink(url, lease_seconds)
        self._capacity = capacity
        self._in_use: dict[str, Session] = {}
        self._released: set[str] = set()
        self._queue: list[tuple[Operation, asyncio.Future[Any]]] = []
        self._wake = asyncio.Event()
        self._release_timer: asyncio.TimerHandle | None = None
        self._logged: TTLCache[str, None] = TTLCache(16, LOG_AGAIN_SECONDS)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        heartbeat = asyncio.create_task(self._keep_in_touch())
        tasks = [heartbeat, asyncio.create_task(self._send_batches()), asyncio.create_task(self._hear_cancellations())]
        try:
            yield
        finally:
            heartbeat.cancel()
            with suppress(Unavailable):
                await self._ask("leave")
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self._link.client.aclose()

    async def _add(self, session: Session) -> list[str]:
        record = orjson.dumps(session.to_record()).decode()
        operation = ("add", session.id, session.owner, record, session.requests, self._capacity)
        deadline = monotonic() + EVICTION_PATIENCE_SECONDS
        while True:
            patient = monotonic() < deadline
            evicted = await self._ask(*operation, patient)
            if evicted != WAIT:
                return list(evicted)
            await asyncio.sleep(RESEND_SECONDS)

    async def _remove(self, session: Session) -> None:
        await self._ask("drop", session.id)

    async def acquire(self, session_id: str, owner: str, marks: Sequence[str] = ()) -> Session:
        # Counted before the store answers, so that no release from an earlier request can undo the new lease.
        session = self._in_use.get(session_id) or Session(session_id, owner, "", 0, 0)
        self._in_use[session_id] = session
        session.users += 1
        self._released.discard(session_id)
        try:
            flat = await self._ask_patiently("acquire", session_id, owner, *marks)
            if not flat:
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
        text, stamp = orjson.dumps(state).decode(), secrets.token_hex(8)
        newer = await self._ask_patiently("remember", session.id, adapter, text, expected, stamp)
        if newer is None:
            raise UnknownSession
        session.state = session.state | {adapter: orjson.loads(newer) if newer else state}
        return not newer

    async def count(self) -> int:
        return int(await self._ask("count"))

    async def check(self) -> None:
        await self._ask("check")

    async def cancel(self, session: Session, request_id: str | int) -> None:
        runs_here = session.cancel(request_id)
        try:
            # Even if the call runs here, since its first attempt may still run elsewhere.
            await self._ask("publish", CANCEL_CHANNEL, orjson.dumps([session.id, request_id]).decode())
        except Unavailable:
            if not runs_here:
                raise

    async def _ask_patiently(self, *operation: Any) -> Any:
        deadline = monotonic() + WAIT_SECONDS
        while monotonic() < deadline:
            result = await self._ask(*operation)
            if result != WAIT:
                return result
            await asyncio.sleep(RESEND_SECONDS)
        raise Unavailable("The session store has just restarted, and is not settled. Try again shortly.")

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
                results = (await self._link.send([*releases, *(operation for operation, _ in queue)]))[len(releases) :]
            except Unavailable as error:
                results = [Unavailable(str(error)) for _ in queue]
            for (_, answer), result in zip(queue, results, strict=True):
                if isinstance(result, RedisError):
                    result = self._refusal(result)
                if answer.done():
                    continue
                if isinstance(result, Unavailable):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)

    def _refusal(self, error: RedisError) -> Unavailable:
        text = f"The session store refused: {self._link.describe(error)}."
        self._log_now_and_then(text)
        return Unavailable(text)

    def _log_now_and_then(self, text: str) -> None:
        if text not in self._logged:
            self._logged[text] = None
            logger.error("[Session] %s", text)

    async def _keep_in_touch(self) -> None:
        while True:
            with suppress(Unavailable):
                await self._ask("heartbeat")
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _hear_cancellations(self) -> None:
        """A cancellation may reach another replica than the call that it means."""
        while True:
            with suppress(RedisError, OSError, ValueError, TypeError):
                try:
                    await self._listen()
                except NoPermissionError:
                    self._log_now_and_then(f"Calls cannot be cancelled through other replicas: allow {CANCEL_CHANNEL}.")
            await asyncio.sleep(1)

    async def _listen(self) -> None:
        async with self._link.client.pubsub(ignore_subscribe_messages=True) as channel:
            await channel.subscribe(CANCEL_CHANNEL)
            async for message in channel.listen():
                session_id, request_id = orjson.loads(message["data"])
                if session_id in self._in_use:
                    self._in_use[session_id].cancel(request_id)


def _revision(record: str) -> str:
    try:
        return Session.from_record(orjson.loads(record)).revision
    except ValueError:
        raise UnknownSession from None
