"""The names under which OAuth clients and issuers know this server."""

import re
from collections.abc import Iterable


class Audience:
    """`AUTH_AUDIENCE`. If it is a URL it also stands for the server's URLs, as clients ask for a token for one."""

    def __init__(self, name: str) -> None:
        self.name = name
        url = re.fullmatch(r"(https?://[^/]+)(.*?)(?:/mcp)?/*", name)
        self.origin = url[1] if url else ""
        self.prefix = url[2] if url else ""
        """The part of the path that a proxy takes off."""
        self.root = self.origin + self.prefix
        """What the server's paths are added to. Empty if the name is not a URL."""

    def accepts(self, claimed: Iterable[str], path: str) -> bool:
        """Whether a token with this `aud` is meant for a request to `path`."""
        return any(name == self.name or self._covers(name.rstrip("/"), path.rstrip("/")) for name in claimed)

    def _covers(self, url: str, path: str) -> bool:
        if not self.root:
            return False
        if url in (self.name.rstrip("/"), self.root + path):
            return True
        # A token for an MCP URL also serves the routes beside it. Other services on the origin have other paths.
        folder = url.removesuffix("mcp")
        return url.endswith("/mcp") and folder.startswith(f"{self.root}/") and (self.root + path).startswith(folder)
