"""Makes the server's own folders when they are needed, so that it carries on if someone deletes them."""

import os
from contextlib import suppress

from fsmcp.adapters.filesystem.names import Location
from fsmcp.adapters.filesystem.storage.cursor import Cursor
from fsmcp.adapters.filesystem.storage.reserved import STATE_FOLDER


def make_state_folder(cursor: Cursor, folder: Location) -> None:
    with suppress(FileNotFoundError):
        cursor.folder(folder)
        return
    # Closed to other users, since what is kept here may have come from folders that are.
    cursor.folder(folder, create=0o700)
    ignore_file = (*folder[: folder.index(STATE_FOLDER) + 1], ".gitignore")
    with cursor.open(ignore_file, os.O_WRONLY | os.O_CREAT) as file:
        os.write(file.descriptor, b"*\n")
