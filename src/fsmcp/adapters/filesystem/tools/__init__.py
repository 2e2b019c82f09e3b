"""The tools: arguments in, text out."""

from fsmcp.adapters.filesystem.tools import archives, changes, listing, moving, reading, searching, workspaces, writing

TOOLS = (
    reading.read_file,
    reading.read_text_file,
    reading.read_multiple_files,
    reading.read_media_file,
    writing.write_file,
    writing.edit_file,
    writing.create_directory,
    listing.list_directory,
    listing.list_directory_with_sizes,
    listing.tree,
    listing.directory_tree,
    searching.search_files,
    searching.search_content,
    searching.replace_in_files,
    reading.get_file_info,
    moving.move_file,
    moving.copy_file,
    moving.delete_file,
    archives.create_archive,
    archives.extract_archive,
    changes.list_changes,
    changes.undo_change,
    workspaces.set_base_directory,
    workspaces.list_allowed_directories,
)
