"""Tools that make and unpack archives."""

from pydantic import Field

from fsmcp.adapters.filesystem.archives.pack import Packer, archive_suffix
from fsmcp.adapters.filesystem.archives.unpack import Unpacker
from fsmcp.adapters.filesystem.errors import Conflict
from fsmcp.adapters.filesystem.history.recorder import Outcome
from fsmcp.adapters.filesystem.names import counted, human_size, show, shown
from fsmcp.adapters.filesystem.store.api import Kind
from fsmcp.adapters.filesystem.store.transaction import Transaction
from fsmcp.adapters.filesystem.tools.common import AnyPath, report
from fsmcp.adapters.filesystem.workspace import Workspace
from fsmcp.wrapper import Arguments, Content, Effect, tool


class CreateArchive(Arguments):
    source: AnyPath
    destination: str = Field(description="The new archive. Its name ends in .zip, .tar, .tar.gz, .tar.bz2 or .tar.xz.")


@tool(Effect.ADDS)
def create_archive(workspace: Workspace, args: CreateArchive) -> Content:
    """Pack a file or folder into a new zip or tar archive, under its own name."""
    suffix = archive_suffix(args.destination)

    def plan(transaction: Transaction) -> Outcome:
        target, present = workspace.locate_file(args.destination)
        if present:
            raise Conflict(f"{show(target)} already exists. Choose another name, or delete it first.")
        source, _ = workspace.find(args.source)
        transaction.watch(source)
        packer = Packer(transaction.view(source), source[-1:])
        with transaction.new_file(target) as file:
            with file.stream() as output:
                packer.write(output, suffix)
            transaction.put(target, file.finish())
        notes = [
            f"{shown(link)} is a link that leads out of the archive, so extract_archive will refuse it."
            for link in packer.outward_links[:1]
        ]
        summary = f"Packed {counted(packer.files, 'file')} into {show(target)} ({human_size(file.size)})."
        return Outcome(summary, notes=notes)

    return report(workspace.change(plan))


class ExtractArchive(Arguments):
    source: str = Field(description="The archive.")
    destination: str = Field(description="The folder to unpack into. It is made if need be.")


@tool(Effect.ADDS)
def extract_archive(workspace: Workspace, args: ExtractArchive) -> Content:
    """Unpack a zip or tar archive, all of it or none. Nothing that exists is replaced."""

    def plan(transaction: Transaction) -> Outcome:
        source = workspace.find_file(args.source)
        target, present = workspace.locate_new(args.destination)
        if present and present.kind is not Kind.FOLDER:
            raise Conflict(f"{show(target)} is a {present.kind}. Name a folder to unpack into.")
        unpacker = Unpacker(transaction, target, workspace.settings.max_file_bytes)
        with transaction.open(source) as archive:
            unpacker.unpack(archive, show(source))
        return Outcome(f"Unpacked {counted(unpacker.files, 'file')} ({human_size(unpacker.size)}) into {show(target)}.")

    return report(workspace.change(plan))
