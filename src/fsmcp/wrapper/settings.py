"""The wrapper's settings, and how any settings are read from the environment."""

import ipaddress
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fsmcp.wrapper.errors import StartupError


class Environment(BaseSettings):
    """Base class for settings. A field `max_sessions` is the variable `MAX_SESSIONS`, and an empty one is unset."""

    model_config = SettingsConfigDict(env_ignore_empty=True, defer_build=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            name = f"{str(fault['loc'][0]).upper()}: " if fault["loc"] else ""
            raise StartupError(name + fault["msg"].removeprefix("Value error, ")) from None


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _lower(value: str) -> str:
    return {"warn": "warning"}.get(value.lower(), value.lower())


def _url(*schemes: str) -> AfterValidator:
    def check(value: str | SecretStr) -> str | SecretStr:
        # The parser's own complaints quote the URL, which may hold a password.
        with suppress(ValueError):
            parts = urlsplit(value.get_secret_value() if isinstance(value, SecretStr) else value)
            if parts.scheme in schemes and parts.hostname and parts.port != 0:
                return value
        raise ValueError(f"expected a valid URL that starts with {':// or '.join(schemes)}://")

    return AfterValidator(check)


def _origin(value: str) -> str:
    origin = value.lower().removesuffix("/")
    if origin != "*" and (not (parts := urlsplit(origin)).netloc or parts.path):
        raise ValueError(f"{value!r} is not an origin such as https://app.example.com")
    return origin


def _token(value: SecretStr) -> SecretStr:
    # A Secret made from a file often ends in a newline, which no header can carry.
    token = value.get_secret_value().strip()
    if not token or not token.isascii() or not token.isprintable():
        raise ValueError("a token must be printable ASCII")
    return SecretStr(token)


def _file(path: Path) -> Path:
    path = Path(os.path.expanduser(path))
    if os.path.isdir(path):
        raise ValueError(f"{path} is a folder, and a file is needed")
    return path


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


Names = Annotated[list[str], NoDecode, BeforeValidator(_split)]
File = Annotated[Path, AfterValidator(_file)]
Token = Annotated[SecretStr, AfterValidator(_token)]


class WrapperSettings(Environment):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on. `0` takes a free one.")
    workers: int = Field(1, ge=1, le=256, description="Server processes. More than 1 needs `SESSION_STORE_URL`.")
    shutdown_delay_seconds: int | None = Field(
        None,
        ge=0,
        le=3600,
        description="How long to keep serving after SIGTERM, while proxies move away. "
        "Unset, it is 2 with `SESSION_STORE_URL` and 0 without.",
    )
    session_file: File | None = Field(
        None, description="Where sessions are kept. Unset, it is `sessions/sessions.json` in the base."
    )
    max_sessions: int = Field(1000, ge=1, description="Past this, the least recently used session is evicted.")
    session_store_url: Annotated[SecretStr, _url("redis", "rediss")] | None = Field(
        None, description="A `redis://` or `rediss://` URL. Sessions then live in Valkey or Redis, not in the file."
    )
    adapters: Names = Field(["filesystem"], min_length=1, description="The installed adapters to serve.")
    read_only: bool = Field(False, description="Withhold every tool that writes, and uploads.")
    allow_tools: Names = Field([], description="Tools that `READ_ONLY` does not withhold.")
    disable_tools: Names = Field([], description="Tools that no caller sees or calls.")
    auth_token: Token | None = Field(None, description="A bearer token for the whole base.")
    auth_tokens_file: File | None = Field(
        None, description="A JSON list of named tokens, each with its own workspace. Changes apply at once."
    )
    auth_jwks_url: Annotated[str, _url("https", "http")] | None = Field(
        None, description="Where the keys that sign JWTs are published."
    )
    auth_issuer: str | None = Field(None, description="The `iss` that a JWT must have.")
    auth_audience: str | None = Field(None, description="The `aud` that a JWT must have: this server's public URL.")
    auth_trust_loopback: bool = Field(
        False, description="Let in a request with no token that came from and to a loopback address."
    )
    allow_anonymous: bool = Field(False, description="Serve beyond loopback although no `AUTH_*` is set.")
    allowed_origins: Annotated[list[Annotated[str, AfterValidator(_origin)]], NoDecode, BeforeValidator(_split)] = (
        Field([], description="Browser origins that may call, besides loopback ones. `*` is any.")
    )
    allowed_hosts: Names = Field(
        [], description="`Host` names, besides loopback ones, for requests that are let in by loopback alone."
    )
    max_request_bytes: ByteSize = Field(ByteSize(32 * 2**20), gt=0, description="The largest JSON-RPC message.")
    tool_timeout_seconds: float = Field(60, gt=0, le=86400, description="A call is stopped after this long.")
    log_level: Annotated[Literal["debug", "info", "warning", "error", "critical"], BeforeValidator(_lower)] = Field(
        "info", description="`debug`, `info`, `warning`, `error` or `critical`."
    )
    log_format: Annotated[Literal["text", "json"], BeforeValidator(_lower)] = Field(
        "text", description="`text` or `json`."
    )

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        jwt = {
            "AUTH_JWKS_URL": self.auth_jwks_url,
            "AUTH_ISSUER": self.auth_issuer,
            "AUTH_AUDIENCE": self.auth_audience,
        }
        if any(jwt.values()) and (missing := [name for name, value in jwt.items() if not value]):
            raise ValueError(f"{' and '.join(missing)}: not set, and JWTs need all of {', '.join(jwt)}")
        if self.workers > 1 and not self.session_store_url:
            raise ValueError(
                "WORKERS: more than 1 needs SESSION_STORE_URL, since processes cannot share a session file"
            )
        return self

    @property
    def has_credentials(self) -> bool:
        return bool(self.auth_token or self.auth_tokens_file or self.auth_jwks_url)

    @property
    def shutdown_delay(self) -> int:
        if self.shutdown_delay_seconds is None:
            return 2 if self.session_store_url else 0
        return self.shutdown_delay_seconds
