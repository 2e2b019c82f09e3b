"""Tools that choose and show the workspace."""

from pydantic import Field

from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Arguments, Effect, tool


class SetBaseDirectory(Arguments):
    path: str = Field(
        description="The folder, from the caller's boundary and not from the last choice. '.' is the boundary."
    )


@tool(Effect.SESSION, idempotent=True, fail_closed=True)
def set_base_directory(workspace: Workspace, args: SetBaseDirectory) -> str:
    """Choose this session's workspace, making the folder if need be. Nothing outside it can be reached afterwards."""
    workspace.choose(args.path)
    return f"The workspace is now {workspace.absolute_path}"


@tool(Effect.READS, quick=True)
def list_allowed_directories(workspace: Workspace, args: Arguments) -> str:
    """Show the workspace's absolute path. Other tools take paths relative to it."""
    return workspace.absolute_path
