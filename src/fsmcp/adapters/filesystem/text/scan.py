"""The two byte scans that a search spends its time in. StringZilla does them several times faster than `bytes`."""

import stringzilla


def holds(data: bytes | memoryview, needle: bytes) -> bool:
    return not needle or bool(stringzilla.contains(data, needle))


def count_breaks(data: bytes) -> int:
    return int(stringzilla.count(data, b"\n"))
