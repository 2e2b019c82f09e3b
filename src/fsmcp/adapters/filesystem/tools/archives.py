"""Tools that make and unpack archives."""

from pydantic import Field

from fsmcp.adapters.filesystem.archives.pack import Packer, archive_suffix
from fsmcp.adapters.filesystem.archives.unpack import Unpacker
from fsmcp.adapters.filesystem.errors import Conflict
from fsmcp.adapters.filesystem.history.change import Change
from fsmcp.adapters.filesystem.names import counted, human_size, shown
from fsmcp.adapters.filesystem.storage.files import Kind
from fsmcp.adapters.filesystem.tools.common import AnyPath, receipt, with_notes
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Arguments, Content, Effect, tool


class CreateArchive(Arguments):
    source: AnyPath
    destination: str = Field(description="The new archive. Its name ends in .zip, .tar, .tar.gz, .tar.bz2 or .tar.xz.")


@tool(Effect.ADDS)
def create_archive(workspace: Workspace, args: CreateArchive) -> Content:
    """Pack a file or folder into a new zip or tar archive, under its own name."""
    suffix = archive_suffix(args.destination)
    notes: list[str] = []

    def plan(change: Change) -> str:
        target, present = workspace.locate_file(args.destination)
        if present:
            raise Conflict(f"{workspace.show(target)} already exists. Choose another name, or delete it first.")
        source, _ = workspace.find(args.source)
        packer = Packer(workspace.cursor, source, source if source == workspace.root else source[:-1])
        with change.stage_file(target) as (staged, file):
            with file.stream("wb") as output:
                packer.write(output, suffix)
            size = file.seal().size
        change.put(target, staged, replace=False)
        notes[:] = [
            f"{shown(link)} is a link that leads out of the archive, so extract_archive will refuse it."
            for link in packer.outward_links[:1]
        ]
        return f"Packed {counted(packer.files, 'file')} into {workspace.show(target)} ({human_size(size)})."

    summary, record = workspace.change(plan)
    return with_notes(f"{summary} {receipt(record)}", notes)


class ExtractArchive(Arguments):
    source: str = Field(description="The zip or tar archive, relative to the workspace.")
    destination: str = Field(description="The folder to unpack into. It is made if need be.")


@tool(Effect.ADDS)
def extract_archive(workspace: Workspace, args: ExtractArchive) -> str:
    """Unpack a zip or tar archive, all of it or none. Nothing that exists is replaced."""

    def plan(change: Change) -> str:
        source = workspace.find_file(args.source)
        target, present = workspace.locate(args.destination)
        if present and present.kind is not Kind.FOLDER:
            raise Conflict(f"{workspace.show(target)} is a {present.kind}. Name a folder to unpack into.")
        unpacker = Unpacker(change, target, workspace.settings.max_file_bytes)
        with workspace.cursor.open(source) as archive:
            unpacker.unpack(archive, workspace.show(source))
        return (
            f"Unpacked {counted(unpacker.files, 'file')} ({human_size(unpacker.size)}) into {workspace.show(target)}."
        )

    summary, record = workspace.change(plan)
    return f"{summary} {receipt(record)}"
