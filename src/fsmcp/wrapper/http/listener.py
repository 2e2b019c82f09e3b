"""The listening socket. Its end matters: a proxy can send a POST elsewhere after a refusal, but not after a reset."""

import socket
import sys
from contextlib import suppress

from fsmcp.wrapper.errors import StartupError
from fsmcp.wrapper.settings import WrapperSettings

_SO_BINDTOIFINDEX = 62
_NO_SUCH_INTERFACE = 2**31 - 1


def listen(settings: WrapperSettings) -> socket.socket:
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::")
    except (OSError, TypeError, ValueError) as error:
        raise StartupError(f"HOST and PORT: cannot listen on {host}:{port}: {error}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/mcp" if ":" in host else f"http://{host}:{port}/mcp"


def refuse_newcomers(listener: socket.socket) -> None:
    """For good, in every process. Closing would do so too, but would reset those that wait to be accepted."""
    if sys.platform == "linux":
        # Before Linux 5.7 this takes a privilege. Without it, one that arrives just before the close is reset.
        with suppress(OSError):
            listener.setsockopt(socket.SOL_SOCKET, _SO_BINDTOIFINDEX, _NO_SUCH_INTERFACE)
