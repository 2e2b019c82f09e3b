"""The command line. A flag only sets its environment variable, so workers and adapters see it too."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

Command = Callable[..., None]


def _export(_: click.Context, parameter: click.Parameter, value: Any) -> None:
    if value is not None and value is not False and parameter.name:
        os.environ[parameter.name.upper()] = str(value)


def _setting(name: str, text: str, metavar: str | None = None) -> Callable[[Command], Command]:
    flag = "--" + name.lower().replace("_", "-")
    text = f"{text} [{name}]"
    return click.option(flag, help=text, metavar=metavar, is_flag=not metavar, callback=_export, expose_value=False)


def _shared_settings(command: Command) -> Command:
    for decorate in (
        _setting("LOG_FORMAT", "text or json.", "FORMAT"),
        _setting("LOG_LEVEL", "debug, info, warning or error.", "LEVEL"),
        _setting("ADAPTERS", "The installed adapters to serve.", "A,B"),
        _setting("DISABLE_TOOLS", "Tools to withhold.", "A,B"),
        _setting("ALLOW_TOOLS", "Tools that --read-only does not withhold.", "A,B"),
        _setting("READ_ONLY", "Withhold every tool that writes."),
        _setting("REQUIRE_WORKSPACE", "Refuse file tools in the shared base itself."),
        click.argument("base_data_dir", metavar="[DIR]", required=False, callback=_export, expose_value=False),
    ):
        command = decorate(command)
    return command


@contextmanager
def _one_line_errors() -> Iterator[None]:
    # The server is imported late throughout, so that --help answers at once.
    from fsmcp.wrapper import StartupError

    try:
        yield
    except StartupError as error:
        raise click.ClickException(" ".join(str(error).splitlines())) from None


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="fsmcp", prog_name="fsmcp", message="%(prog)s %(version)s")
def main() -> None:
    """An MCP server that gives AI agents a file system they can be trusted with."""


@main.command()
@_setting("HOST", "The address to listen on. Default: 127.0.0.1.", "ADDRESS")
@_setting("PORT", "Default: 8080.", "PORT")
@_setting("SESSION_FILE", "Default: DIR/sessions/sessions.json.", "FILE")
@_setting("MAX_SESSIONS", "Default: 1000.", "N")
@_setting("WORKERS", "Server processes. More than 1 needs SESSION_STORE_URL.", "N")
@_setting("AUTH_TOKENS_FILE", "Named tokens, each with its workspace.", "FILE")
@_setting("ALLOW_ANONYMOUS", "Serve beyond loopback with no token.")
@_shared_settings
def serve() -> None:
    """Serve DIR (default: ./data) over Streamable HTTP."""
    from fsmcp.app import serve_http

    with _one_line_errors():
        serve_http()


@main.command()
@click.option("--workspace", default=".", metavar="NAME", help="Pin the caller to this folder of DIR.")
@_shared_settings
def stdio(workspace: str) -> None:
    """Serve DIR, which must exist (default: ./data), on stdin and stdout."""
    from fsmcp.app import serve_stdio
    from fsmcp.wrapper.caller import parse_scope

    try:
        scope = parse_scope(workspace)
    except ValueError as error:
        raise click.ClickException(f"--workspace: {error}") from None
    with _one_line_errors():
        serve_stdio(scope)
