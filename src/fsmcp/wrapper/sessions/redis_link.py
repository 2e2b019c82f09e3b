"""The link to Valkey or Redis, which also finds out whether the store has lost a session's choice.

A store that restarts or fails over may come back without its latest writes. A session would then work in the workspace
that it had before. These rules turn that into a 404:

1. An *era* is the life of one store process. Its name is the digest of a script that was loaded when it began. A store
   neither saves nor replicates loaded scripts, so one that lacks that script is another process, and a new era begins.
2. The store *counts* every choice, and every server process that joins. Each reply carries the count, and each process
   asks at least every `HEARTBEAT_SECONDS`. A newcomer makes no choice until the others have had time to see it counted.
3. In a new era, older sessions wait until every process of the last one has shown the highest count that it saw. If one
   saw more than the era inherited, they all end. So they do if one stays silent, unless the store syncs every write.
4. A session notes the count at its birth, and has ended if that lies below the *floor*.
"""

import asyncio
import logging
import secrets
from contextlib import suppress
from importlib.resources import files
from typing import Any

import orjson
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError, ResponseError

from fsmcp.wrapper.errors import StartupError, Unavailable

logger = logging.getLogger(__name__)

ORDER_KEY = "fsmcp:sessions"
ERA_KEY = "fsmcp:era"
TIMEOUT_SECONDS = 2
CLOSE_SECONDS = 0.2
HEARTBEAT_SECONDS = 0.4
"""`redis.lua` makes a newcomer wait for 1 second, which must be over twice this."""

Operation = tuple[Any, ...]


class RedisLink:
    """Runs batches of operations, one at a time. It connects again after any failure, to follow a moved address."""

    def __init__(self, url: str, lease_seconds: float) -> None:
        try:
            # Untyped, since its commands are declared for the blocking client and for this one at once.
            self.client: Any = Redis.from_url(
                url, decode_responses=True, retry=Retry(NoBackoff(), 0), socket_keepalive=True
            )
        except ValueError as error:
            raise StartupError(f"SESSION_STORE_URL: {error}") from None
        self._batch_source = files(__package__).joinpath("redis.lua").read_text()
        self._era_source = files(__package__).joinpath("era.lua").read_text()
        self._process = (secrets.token_hex(6), lease_seconds)
        self._era = ""
        self._script: str | None = None
        self._last_seen = ("", 0)
        """The era and the count in the latest reply."""
        self._fault: str | None = None

    async def send(self, operations: list[Operation]) -> list[Any]:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                results = await self._send_or_resend(orjson.dumps(operations))
        except Exception as error:
            await self._disconnect()
            fault = self.describe(error)
            if fault != self._fault:
                logger.error("[Session] The session store is down: %s", fault)
            self._fault = fault
            raise Unavailable(f"The session store is down: {fault}. Try again shortly.") from None
        if self._fault:
            logger.info("[Session] The session store is back")
        self._fault = None
        return results

    def describe(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"it did not answer within {TIMEOUT_SECONDS} seconds"
        text = str(error).rstrip(".") or type(error).__name__
        # A store may quote the command that it refuses.
        password = self.client.connection_pool.connection_kwargs.get("password")
        return text.replace(password, "***") if password else text

    async def _send_or_resend(self, batch: bytes) -> list[Any]:
        """Every operation is safe to send twice."""
        with suppress(NoScriptError):
            try:
                return await self._run(batch)
            except (RedisConnectionError, ReadOnlyError):
                await self._disconnect()
        self._script = None
        return await self._run(batch)

    async def _run(self, batch: bytes) -> list[Any]:
        if self._script is None:
            self._era = await self._current_era()
            # With the era in its text, no other store process has this script, whatever lies between us and it.
            self._script = await self.client.script_load(f"{self._batch_source}-- {self._era}")
        arguments = (*self._process, self._era, *self._last_seen, batch)
        count, has_ended_sessions, results = await self.client.evalsha(self._script, 2, ORDER_KEY, ERA_KEY, *arguments)
        if has_ended_sessions:
            logger.warning("[Session] The session store may have lost a choice, so its older sessions have ended")
        self._last_seen = self._era, count
        return list(results)

    async def _current_era(self) -> str:
        while True:
            name: str | None = await self.client.hget(ERA_KEY, "name")
            if name:
                with suppress(NoScriptError):
                    await self.client.evalsha(name, 0)
                    return name
            # A write first, so that an era's script is never left on a replica.
            await self.client.hdel(ERA_KEY, "")
            durable = "yes" if await self._is_durable() else "no"
            new_name = await self.client.script_load(f"{self._era_source}-- {secrets.token_hex(16)}")
            await self.client.evalsha(new_name, 1, ERA_KEY, name or "", new_name, durable)

    async def _is_durable(self) -> bool:
        """Whether the store syncs each write before its reply, and never was a replica. It may refuse to say."""
        try:
            config = await self.client.config_get("*append*")
            replication = await self.client.info("replication")
        except ResponseError:
            return False
        wanted = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
        return bool(wanted.items() <= config.items() and replication.get("second_repl_offset") == -1)

    async def _disconnect(self) -> None:
        # Bounded, since closing TLS waits for the other end.
        with suppress(RedisError, OSError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self.client.connection_pool.disconnect()
