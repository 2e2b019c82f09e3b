"""Tokens that the operator wrote down: one in the environment, and any number in a file."""

import hashlib
import json
import logging
import os
import re
from contextlib import suppress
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

_STRING_OR_COMMENT = re.compile(r'(?P<string>"(?:[^"\\\n]|\\.)*")|(?://|#).*|/\*[\s\S]*?(?:\*/|\Z)')


def fingerprint(token: bytes) -> str:
    """Tokens are compared by this, so that the time a comparison takes says nothing about them."""
    return hashlib.sha256(token).hexdigest()[:40]


def _valid_scope(text: str) -> str:
    parse_scope(text)
    return text


class _Entry(BaseModel):
    """One token in the file."""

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

    def caller(self) -> Caller:
        credential = fingerprint(self.token.get_secret_value().encode())
        return Caller(self.name, credential, parse_scope(self.workspace), self.read_only)


class Tokens:
    """Looks at the file before each request. While it is damaged, only entries that are intact and unchanged count."""

    def __init__(self, token: SecretStr | None, file: Path | None) -> None:
        credential = fingerprint(token.get_secret_value().encode()) if token else None
        self._fixed = {credential: Caller("token", credential)} if credential else {}
        self._file = file
        self._listed: dict[str, Caller] = {}
        self._version: tuple[int, ...] | None = None
        self._fault: str | None = None
        if file:
            try:
                self._version = _version(file)
                self._listed = _parse(file.read_bytes())
            except (OSError, ValueError) as error:
                raise StartupError(f"AUTH_TOKENS_FILE: {_reason(error)}") from None
        self._last_good = self._listed

    def identify(self, token: bytes) -> Caller | None:
        self._refresh()
        if not (self._listed or self._fixed):
            return None
        credential = fingerprint(token)
        return self._listed.get(credential) or self._fixed.get(credential)

    def is_damaged(self) -> bool:
        self._refresh()
        return self._fault is not None

    def _refresh(self) -> None:
        if self._file is None:
            return
        version = _version(self._file)
        if version is not None and version == self._version:
            return
        try:
            content = self._file.read_bytes()
        except OSError as error:
            # The cause may pass with no change to the file, so the next request tries again.
            self._version, self._listed = None, {}
            fault = f"cannot be read, so none of its tokens works: {error.strerror}"
            if fault != self._fault:
                logger.error("[Auth] AUTH_TOKENS_FILE %s", fault)
            self._fault = fault
            return
        self._version = version
        try:
            self._listed = self._last_good = _parse(content)
        except ValueError as error:
            self._listed = _unchanged(self._last_good, content)
            self._fault = f"is damaged, so only {len(self._listed)} unchanged tokens work: {_reason(error)}"
            logger.error("[Auth] AUTH_TOKENS_FILE %s", self._fault)
        else:
            self._fault = None
            logger.info("[Auth] Read %d tokens from AUTH_TOKENS_FILE", len(self._listed))


def _version(file: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _parse(content: bytes) -> dict[str, Caller]:
    callers: dict[str, Caller] = {}
    for entry in TypeAdapter(list[_Entry]).validate_json(content.decode("utf-8-sig")):
        caller = entry.caller()
        if twin := callers.get(caller.credential):
            raise ValueError(f"{twin.name!r} and {entry.name!r} have the same token")
        callers[caller.credential] = caller
    return callers


def _unchanged(callers: dict[str, Caller], damaged: bytes) -> dict[str, Caller]:
    """Those of `callers` that a damaged file still lists exactly as before, and in no other way."""
    # JSON has no comments, so commenting an entry out damages the file. It is still meant to withdraw the token.
    text = _STRING_OR_COMMENT.sub(lambda match: match["string"] or " ", damaged.decode(errors="replace"))
    kept, changed = set(), set()
    for brace in re.finditer("{", text):
        with suppress(ValueError, RecursionError):
            caller = _Entry.model_validate(json.JSONDecoder().raw_decode(text, brace.start())[0]).caller()
            if caller == callers.get(caller.credential):
                kept.add(caller.credential)
            else:
                changed.add(caller.credential)
    return {credential: callers[credential] for credential in kept - changed}


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "the file is not UTF-8"
    return describe(error) if isinstance(error, ValidationError) else str(error)
