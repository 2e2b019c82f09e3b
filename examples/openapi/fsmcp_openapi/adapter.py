"""Offers each route of one app as a tool."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ByteSize, Field, HttpUrl, Json, WithJsonSchema, create_model

from fsmcp.wrapper import Adapter, Arguments, Call, Effect, Environment, Setup, StartupError, Tool
from fsmcp_openapi.app import App
from fsmcp_openapi.document import Document
from fsmcp_openapi.requests import build_request
from fsmcp_openapi.routes import READING, WRITING, Route, read_routes

_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list, "object": dict}


def _plain(url: HttpUrl) -> HttpUrl:
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("expected only a host and a path. Credentials go in OPENAPI_HEADERS")
    return url


class Settings(Environment):
    openapi_file: Path
    openapi_url: Annotated[HttpUrl, AfterValidator(_plain)]
    """Never taken from the file's `servers`, so that the file cannot choose where credentials go."""
    openapi_allow_writes: bool = False
    openapi_headers: Json[dict[str, str]] = Field("{}")
    openapi_timeout_seconds: float = Field(30, gt=0, le=3600)
    openapi_max_response_bytes: ByteSize = Field(ByteSize(512 * 1024), gt=0)


class OpenApiAdapter(Adapter):
    def __init__(self, setup: Setup) -> None:
        settings = Settings.load()
        try:
            document = Document(settings.openapi_file)
        except (OSError, ValueError) as error:
            raise StartupError(f"OPENAPI_FILE: cannot use {settings.openapi_file}: {error}") from None
        self._headers = {name.lower(): value for name, value in settings.openapi_headers.items()}
        self._app = App(
            str(settings.openapi_url).rstrip("/"),
            timeout=settings.openapi_timeout_seconds,
            max_bytes=settings.openapi_max_response_bytes,
        )
        routes: dict[str, Route] = {}
        for route in read_routes(document, READING + WRITING * settings.openapi_allow_writes, self._headers):
            if (twin := routes.setdefault(route.name, route)) is not route:
                both = f"{twin.method} {twin.path} and {route.method} {route.path}"
                raise StartupError(f"OPENAPI_FILE: {both} would both be the tool {route.name}. Change an operationId")
        if not routes:
            raise StartupError("OPENAPI_FILE: it has no route to offer. Those that write need OPENAPI_ALLOW_WRITES")
        self.tools = [self._tool(route) for route in routes.values()]

    def running(self) -> AbstractAsyncContextManager[Any]:
        return self._app.transport

    def _tool(self, route: Route) -> Tool:
        async def run(call: Call, arguments: Arguments) -> str:
            values = arguments.model_dump(by_alias=True, exclude_unset=True)
            request = build_request(self._app.url, route, values, self._headers)
            if route.method in WRITING:
                # Once sent it cannot be taken back, so the caller must hear how it really ended.
                call.commit()
            return await self._app.ask(request)

        return Tool(
            name=route.name,
            description=route.description,
            arguments=_arguments(route),
            run=run,
            effect=Effect.READS if route.method in READING else Effect.CHANGES,
            idempotent=route.method in ("PUT", "DELETE"),
            open_world=True,
        )


def _arguments(route: Route) -> type[Arguments]:
    # Fields are numbered, since an input may be called `class`, `_id` or `model_config`.
    fields: dict[str, Any] = {
        f"input{number}": (
            Annotated[_TYPES[each.schema["type"]] if each.one_type else Any, WithJsonSchema(each.schema)],
            Field(... if each.required else None, alias=name),
        )
        for number, (name, each) in enumerate(route.inputs.items())
    }
    return create_model(route.name, __base__=Arguments, **fields)
