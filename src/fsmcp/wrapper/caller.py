"""Who is calling, and the scope that they are confined to."""

from dataclasses import dataclass, replace

from fsmcp.wrapper.errors import Refusal

MAX_SCOPE_LENGTH = 1024
MAX_RUN_LENGTH = 200

Scope = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Caller:
    """Who a request is from, and what they may do."""

    name: str
    """For logs and histories."""
    credential: str
    """Tells credentials apart without revealing them."""
    scope: Scope = ()
    """The pinned workspace, name by name. The wrapper knows only that a longer scope lies inside a shorter one."""
    read_only: bool = False
    challenge: str | None = None
    """The `WWW-Authenticate` value that tells a read-only caller how to earn the right to write."""
    pinned_by_url: bool = False
    """The URL names the workspace, so the client has chosen one and needs no session for that."""

    @property
    def owner(self) -> str:
        """A session answers only to the credential and the pin that opened it."""
        return "/".join((self.credential, *self.scope))

    def pinned_to(self, pin: Scope) -> "Caller":
        if not contains(self.scope, pin):
            raise Refusal(403, f"This caller is confined to the workspace {'/'.join(self.scope)!r}.")
        return replace(self, scope=pin)


def contains(outer: Scope, inner: Scope) -> bool:
    return inner[: len(outer)] == outer


def parse_scope(text: str) -> Scope:
    """`.` is the widest scope. A blank is refused: it is more often a missing value than a wish for all."""
    if len(text) > MAX_SCOPE_LENGTH:
        raise ValueError(f"its name is over {MAX_SCOPE_LENGTH:,} characters long")
    names = tuple(name for name in text.split("/") if name not in ("", "."))
    if not text.strip() or text.startswith("/") or ".." in names or not text.isprintable():
        raise ValueError(f"{text!r} is not a workspace name: use a relative name without '..', such as 'team-a'")
    return names


def parse_run(header: bytes) -> str | None:
    """The name that a caller gives its run in `X-Run`. A blank is none."""
    try:
        name = header.decode().strip()
    except UnicodeDecodeError:
        raise Refusal(400, "The header X-Run must be UTF-8.") from None
    if len(name) > MAX_RUN_LENGTH or not name.isprintable():
        raise Refusal(400, f"The header X-Run must be at most {MAX_RUN_LENGTH} printable characters, such as 'job-42'.")
    if name == "current":
        raise Refusal(400, "The header X-Run cannot be 'current', which stands for any caller's own run. Rename it.")
    return name or None
