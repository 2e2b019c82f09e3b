"""`/health`, `/ready` and `/metrics`. None needs a token, and none can be held up by a stalled volume."""

import asyncio
from contextlib import suppress

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fsmcp.wrapper import metrics
from fsmcp.wrapper.auth.tokens import Tokens
from fsmcp.wrapper.errors import Unavailable
from fsmcp.wrapper.http.wire import Wire
from fsmcp.wrapper.kernel import Kernel

CHECK_SECONDS = 2.5


class Probes:
    """Answers those who watch the server."""

    def __init__(self, kernel: Kernel, tokens: Tokens) -> None:
        self._tokens = tokens
        self._kernel = kernel
        self._check: asyncio.Task[str | None] | None = None

    async def health(self, wire: Wire) -> None:
        await wire.respond_json(200, {"status": "ok"})

    async def ready(self, wire: Wire) -> None:
        # One check at a time, so that probes of a stalled volume do not pile up threads.
        if self._check is None or self._check.done():
            self._check = asyncio.create_task(self._find_fault())
        try:
            cause = await asyncio.wait_for(asyncio.shield(self._check), CHECK_SECONDS)
        except TimeoutError:
            cause = f"The storage did not answer within {CHECK_SECONDS} seconds."
        if cause:
            await wire.respond_json(503, {"status": "unavailable", "cause": cause})
        else:
            await wire.respond_json(200, {"status": "ready"})

    async def metrics(self, wire: Wire) -> None:
        metrics.TOKENS_FILE_DAMAGED.set(self._tokens.is_damaged())
        with suppress(Unavailable):
            metrics.SESSIONS_ACTIVE.set(await self._kernel.sessions.count())
        await wire.respond(200, metrics.render(), CONTENT_TYPE_PLAIN_0_0_4.encode())

    async def _find_fault(self) -> str | None:
        try:
            for adapter in self._kernel.adapters.values():
                await asyncio.to_thread(adapter.check)
            await self._kernel.sessions.check()
        except Exception as error:
            return str(error) or type(error).__name__
        return None
