"""Tokens that the operator wrote down: one in the environment, and any number in a file."""

import hashlib
import logging
import os
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StrictBool,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fsmcp.wrapper.arguments import describe
from fsmcp.wrapper.caller import Caller, parse_scope
from fsmcp.wrapper.errors import StartupError
from fsmcp.wrapper.settings import Token

logger = logging.getLogger(__name__)


def fingerprint(token: bytes) -> str:
    """Tokens are compared by this, so that the time a comparison takes says nothing about them."""
    return hashlib.sha256(token).hexdigest()[:40]


def _valid_scope(text: str) -> str:
    parse_scope(text)
    return text


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str = Field(min_length=1)
    token: Token
    workspace: Annotated[str, AfterValidator(_valid_scope)] = "."
    read_only: StrictBool = Field(False, alias="readOnly")

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_keys(cls, entry: object) -> object:
        # A misspelt `workspace` or `readOnly` would grant everything. The key is not shown, as it may be a token.
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(entry, dict) and entry.keys() - known:
            raise ValueError(f"has a key that is none of {', '.join(known)}")
        return entry


class Tokens:
    def __init__(self, token: SecretStr | None, file: Path | None) -> None:
        credential = fingerprint(token.get_secret_value().encode()) if token else None
        self._fixed = {credential: Caller("token", credential)} if credential else {}
        self._file = file
        self._listed: dict[str, Caller] = {}
        self._version: tuple[int, ...] | None = None
        if file:
            try:
                self._version = _version(file)
                self._listed = _read(file)
            except (OSError, ValueError) as error:
                raise StartupError(f"AUTH_TOKENS_FILE: {_reason(error)}") from None

    def identify(self, token: bytes) -> Caller | None:
        if self._file and (version := _version(self._file)) != self._version:
            self._version = version
            self._reload(self._file)
        if not (self._listed or self._fixed):
            return None
        credential = fingerprint(token)
        return self._listed.get(credential) or self._fixed.get(credential)

    def _reload(self, file: Path) -> None:
        try:
            self._listed = _read(file)
        except FileNotFoundError:
            self._listed = {}
            logger.error("[Auth] AUTH_TOKENS_FILE is gone, and so are its tokens")
        except (OSError, ValueError) as error:
            logger.error("[Auth] AUTH_TOKENS_FILE is damaged, so its last good tokens stay: %s", _reason(error))
        else:
            logger.info("[Auth] Read %d tokens from AUTH_TOKENS_FILE", len(self._listed))


def _version(file: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(file: Path) -> dict[str, Caller]:
    callers: dict[str, Caller] = {}
    for entry in TypeAdapter(list[_Entry]).validate_json(file.read_text("utf-8-sig")):
        credential = fingerprint(entry.token.get_secret_value().encode())
        if twin := callers.get(credential):
            raise ValueError(f"{twin.name!r} and {entry.name!r} have the same token")
        callers[credential] = Caller(entry.name, credential, parse_scope(entry.workspace), entry.read_only)
    return callers


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "the file is not UTF-8"
    return describe(error) if isinstance(error, ValidationError) else str(error)
