"""Writes the container of Office's old formats, Microsoft's [MS-CFB]. olefile reads it, but cannot make one."""

import struct

_SECTOR = 4096
_FREE, _END, _TABLE = -1, -2, -3


def compound_file(streams: dict[str, bytes]) -> bytes:
    """Each stream is padded with zeros to whole sectors, which spares the format's second table for small ones."""
    names = sorted(streams, key=lambda name: (len(name), name.upper()))
    body, chain = bytearray(), list[int]()

    def add(data: bytes) -> tuple[int, int]:
        first, count = len(chain), max(1, -(-len(data) // _SECTOR))
        body.extend(data.ljust(count * _SECTOR, b"\0"))
        chain.extend([*range(first + 1, first + count), _END])
        return first, count * _SECTOR

    directory = _entry("Root Entry", 5, _FREE, 1, _END, 0)
    for number, name in enumerate(names, 1):
        directory += _entry(name, 2, number + 1 if number < len(names) else _FREE, _FREE, *add(streams[name]))
    unused = struct.pack("<68x3i48x", _FREE, _FREE, _FREE)
    start, size = add(directory + unused * (-(len(names) + 1) % (_SECTOR // 128)))
    count = len(chain) // (_SECTOR // 4 - 1) + 1
    places = [*range(len(chain), len(chain) + count), *[_FREE] * (109 - count)]
    chain += [_TABLE] * count
    chain += [_FREE] * (count * _SECTOR // 4 - len(chain))
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack("<16x5H6x", 0x3E, 4, 0xFFFE, 12, 6)
    header += struct.pack("<118i", size // _SECTOR, count, start, 0, _SECTOR, _END, 0, _END, 0, *places)
    return b"".join([header.ljust(_SECTOR, b"\0"), body, struct.pack(f"<{len(chain)}i", *chain)])


def _entry(name: str, kind: int, following: int, child: int, start: int, size: int) -> bytes:
    wide = name.encode("utf-16-le")
    return struct.pack("<64sHBB3i36xiQ", wide, len(wide) + 2, kind, 1, _FREE, following, child, start, size)
