"""Runs fsmcp with every sync slowed by 5 ms, as on a cloud volume."""

import os
import time

from fsmcp.adapters.filesystem.store.posix import system
from fsmcp.cli import main

DELAY_SECONDS = 0.005


def slowed(sync):
    def wait_and_sync(descriptor):
        time.sleep(DELAY_SECONDS)
        sync(descriptor)

    return wait_and_sync


if __name__ == "__main__":
    os.fsync, os.fdatasync = slowed(os.fsync), slowed(os.fdatasync)
    system.sync_file_system = slowed(system.sync_file_system)
    main()
