"""Sends requests to the one configured app, and turns its responses into text."""

import asyncio
from contextlib import aclosing

import httpx2

from fsmcp.wrapper import ToolError
from fsmcp_openapi.routes import READING

MAX_REDIRECTS = 5
ERROR_CHARACTERS = 2000


class App:
    def __init__(self, url: str, *, timeout: float, max_bytes: int) -> None:
        self.url = url
        self._timeout = timeout
        self._max_bytes = max_bytes
        # Not a client, which would keep one caller's cookies for the next.
        self.transport = httpx2.AsyncHTTPTransport()

    async def ask(self, request: httpx2.Request) -> str:
        doubt = "Try again later." if request.method in READING else "It may have made the change: check first."
        try:
            async with asyncio.timeout(self._timeout):
                for _ in range(MAX_REDIRECTS + 1):
                    async with aclosing(await self.transport.handle_async_request(request)) as response:
                        if not response.has_redirect_location:
                            return await self._read(response)
                        request = self._redirected(request, response)
        except httpx2.ConnectError as error:
            raise ToolError(f"The app at {self.url} cannot be reached ({error}). Try again once it is up.") from None
        except TimeoutError:
            raise ToolError(f"The app did not answer within {self._timeout:g} seconds. {doubt}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ToolError(f"The app's answer broke off or was not valid ({type(error).__name__}). {doubt}") from None
        raise ToolError(f"The app redirected more than {MAX_REDIRECTS} times.")

    def _redirected(self, request: httpx2.Request, response: httpx2.Response) -> httpx2.Request:
        target = request.url.join(response.headers["location"])
        if not str(target).startswith(self.url + "/") or ".." in target.path.replace("\\", "/").split("/"):
            raise ToolError(
                f"The app answered {response.status_code} with a redirect outside {self.url}: not followed."
            )
        if request.method in READING or response.status_code in (307, 308):
            return httpx2.Request(request.method, target, headers=request.headers, content=request.content)
        # The change is made, and the target shows its result.
        headers = {name: value for name, value in request.headers.items() if not name.startswith("content-")}
        return httpx2.Request("GET", target, headers=headers)

    async def _read(self, response: httpx2.Response) -> str:
        body = bytearray()
        async with aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > self._max_bytes:
                    break
        status = f"{response.status_code} {response.reason_phrase}".strip()
        text = body[: self._max_bytes].decode(response.encoding or "utf-8", "replace")
        if "\0" in text:
            text = f"{status}: the answer is {response.headers.get('content-type', 'binary')}, which is not text."
        elif len(body) > self._max_bytes:
            text += f"\n\n[Cut at {self._max_bytes:,} bytes (OPENAPI_MAX_RESPONSE_BYTES). Ask for less.]"
        if not response.is_success:
            raise ToolError(f"The app answered {status}. {text[:ERROR_CHARACTERS]}".strip())
        return text or status
