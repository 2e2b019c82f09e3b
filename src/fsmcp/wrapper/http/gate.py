"""Decides who a request is from and which workspace it is pinned to, or turns it away."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from fsmcp.wrapper.auth.audience import Audience
from fsmcp.wrapper.auth.tokens import Tokens
from fsmcp.wrapper.caller import Caller, contains, parse_scope
from fsmcp.wrapper.errors import Refusal, StartupError
from fsmcp.wrapper.http.wire import Wire
from fsmcp.wrapper.settings import WrapperSettings, is_loopback

if TYPE_CHECKING:
    from fsmcp.wrapper.auth.jwks import JwtVerifier

METADATA_PATH = "/.well-known/oauth-protected-resource"

_ANONYMOUS = Caller("anonymous", "anonymous")
_LOOPBACK = Caller("loopback", "loopback")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")

_is_loopback = lru_cache(256)(is_loopback)


@lru_cache(256)
def _host_name(host: str) -> str:
    match = _HOST.fullmatch(host.lower())
    return (match[1] or match[2]) if match else ""


def _host(wire: Wire) -> str:
    return (wire.header(b"host") or "").lower()


@lru_cache(256)
def _escaped(raw_path: bytes) -> str:
    return quote(raw_path, safe="/%:@!$&'()*+,;=")


def _path(wire: Wire) -> str:
    """As the caller wrote it, and safe to quote in a header."""
    return _escaped(wire.scope["raw_path"])


class Gate:
    """Checks a request's origin, credential and pins."""

    def __init__(self, settings: WrapperSettings, *, write_scope: str) -> None:
        self._settings = settings
        self._write_scope = write_scope
        self._needs_token = settings.has_credentials
        self._open = settings.allow_anonymous and not self._needs_token
        self._trusts_loopback = settings.auth_trust_loopback or not self._needs_token
        if not (self._needs_token or self._open or settings.auth_trust_loopback or is_loopback(settings.host)):
            raise StartupError(
                f"HOST: {settings.host} is open to other machines. Set AUTH_TOKEN, AUTH_TOKENS_FILE or AUTH_JWKS_URL, "
                "or ALLOW_ANONYMOUS=true to let anyone in"
            )
        self._hosts = {host.lower().removesuffix(":*") for host in settings.allowed_hosts}
        self.tokens = Tokens(settings.auth_token, settings.auth_tokens_file)
        self._challenged = lru_cache(1024)(self._with_challenge)
        self._audience = Audience(settings.auth_audience or "")
        self._jwts: JwtVerifier | None = None
        if settings.auth_jwks_url and settings.auth_issuer and settings.auth_audience:
            from fsmcp.wrapper.auth import jwks

            self._jwts = jwks.JwtVerifier(
                settings.auth_jwks_url,
                issuer=settings.auth_issuer,
                audience=settings.auth_audience,
                write_scope=write_scope,
            )

    def check_origin(self, wire: Wire) -> None:
        if (origin := wire.header(b"origin")) is None:
            return
        scheme, _, host = origin.lower().partition("://")
        local = scheme in ("http", "https") and _is_loopback(_host_name(host))
        if not local and {"*", origin.lower()}.isdisjoint(self._settings.allowed_origins):
            raise Refusal(403, "This Origin may not call the server. To allow it, add it to ALLOWED_ORIGINS.")
        exposed = "Mcp-Session-Id, WWW-Authenticate, ETag, Content-Range, Content-Disposition"
        wire.add_headers(
            {"access-control-allow-origin": origin, "access-control-expose-headers": exposed, "vary": "Origin"}
        )

    async def admit(self, wire: Wire, url_pin: bytes | None) -> Caller:
        authorization = wire.headers.get(b"authorization") if self._needs_token else None
        caller = self._without_token(wire) if authorization is None else await self._with_token(wire, authorization)
        header_pin = wire.headers.get(b"x-workspace")
        return caller if url_pin is None and header_pin is None else _pinned(caller, url_pin, header_pin)

    def metadata(self, wire: Wire) -> dict[str, Any]:
        """RFC 9728: where a client gets a token. `resource` must be the URL that the client asks about."""
        if not self._jwts:
            raise Refusal(404, "This server takes no OAuth tokens.")
        path = _path(wire).removeprefix(METADATA_PATH)
        if self._audience.origin:
            resource = self._audience.origin + path if path else self._audience.name
        else:
            resource = self._url(_host(wire)) + path
        return {
            "resource": resource,
            "authorization_servers": [self._settings.auth_issuer],
            "scopes_supported": [self._write_scope],
            "bearer_methods_supported": ["header"],
        }

    def _without_token(self, wire: Wire) -> Caller:
        if self._open:
            return _ANONYMOUS
        client, server = wire.scope["client"], wire.scope["server"]
        if not (self._trusts_loopback and client and server and _is_loopback(client[0]) and _is_loopback(server[0])):
            raise self._unauthorized(wire, "This server needs the header 'Authorization: Bearer <token>'.")
        # A web page can point a name of its own at 127.0.0.1, but cannot choose the Host that the browser sends.
        host = _host(wire)
        if not _is_loopback(name := _host_name(host)) and self._hosts.isdisjoint(("*", host, name)):
            raise Refusal(403, "This Host is not allowed without a token. To allow it, add it to ALLOWED_HOSTS.")
        return _LOOPBACK

    async def _with_token(self, wire: Wire, authorization: bytes) -> Caller:
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise self._unauthorized(wire, "The Authorization header must be 'Bearer <token>'.")
        token = token.strip()
        if caller := self.tokens.identify(token):
            return caller
        if not self._jwts or token.count(b".") != 2:
            raise self._unauthorized(wire, "The token is not valid.", "invalid_token")
        try:
            caller = await self._jwts.identify(token, _path(wire))
        except ValueError as error:
            reason = str(error).encode("ascii", "replace").decode()
            raise self._unauthorized(wire, f"The token is not valid: {reason}.", "invalid_token") from None
        return self._challenged(caller, _host(wire), _path(wire)) if caller.read_only else caller

    def _with_challenge(self, caller: Caller, host: str, path: str) -> Caller:
        return replace(caller, challenge=self._challenge(host, path, "insufficient_scope"))

    def _unauthorized(self, wire: Wire, message: str, error: str | None = None) -> Refusal:
        path = _path(wire) if self._jwts else ""
        return Refusal(401, message, headers={"www-authenticate": self._challenge(_host(wire), path, error)})

    def _challenge(self, host: str, path: str, error: str | None) -> str:
        fields = {"realm": "fsmcp", "error": error}
        if self._jwts:
            metadata = self._url(host) + METADATA_PATH + self._audience.prefix + path
            fields |= {"scope": self._write_scope, "resource_metadata": metadata}
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)

    def _url(self, host: str) -> str:
        """The server as this caller reaches it. TLS ends at a proxy, so only the audience can tell of it."""
        scheme, _, public = (self._settings.auth_audience or "").lower().partition("://")
        if public.partition("/")[0] != host and _is_loopback(_host_name(host)):
            scheme = "http"
        return f"{'http' if scheme == 'http' else 'https'}://{host if _host_name(host) else 'localhost'}"


@lru_cache(1024)
def _pinned(caller: Caller, url_pin: bytes | None, header_pin: bytes | None) -> Caller:
    pins = (url_pin, header_pin)
    try:
        scopes = sorted((parse_scope(pin.decode()) for pin in pins if pin is not None), key=len)
    except ValueError as error:
        raise Refusal(403, f"The workspace is refused: {error}.") from None
    if not contains(scopes[0], scopes[-1]):
        raise Refusal(403, "The URL and the header X-Workspace name different workspaces.")
    caller = caller.pinned_to(scopes[0]).pinned_to(scopes[-1])
    return replace(caller, pinned_by_url=url_pin is not None and bool(caller.scope))
