"""A change as the history stores it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from fsmcp.adapters.filesystem.names import Location, is_within
from fsmcp.adapters.filesystem.storage.job import UNATTENDED, Job
from fsmcp.adapters.filesystem.storage.log import Log, segment_of
from fsmcp.adapters.filesystem.storage.steps import Step


@dataclass(slots=True)
class Record:
    id: int
    time: float
    caller: str
    tool: str
    steps: list[Step]
    size: int = 0
    """Bytes of displaced content that are kept."""
    undoes: int | None = None
    lost: str | None = None
    """Why it cannot be undone, if so."""

    @property
    def places(self) -> list[Location]:
        return list(dict.fromkeys(place for step in self.steps for place in step.places))

    def lies_in(self, root: Location) -> bool:
        return all(place != root and is_within(place, root) for place in self.places)

    def touches(self, location: Location) -> bool:
        return any(is_within(place, location) or is_within(location, place) for place in self.places)

    def encode(self) -> bytes:
        fields = {name: getattr(self, name) for name in self.__slots__} | {"steps": [s.to_record() for s in self.steps]}
        # Not orjson, which refuses the names that are not UTF-8.
        return json.dumps(fields, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, line: bytes) -> Self | None:
        with suppress(ValueError, TypeError, KeyError):
            fields = json.loads(line)
            return cls(**fields | {"steps": [Step.from_record(step) for step in fields["steps"]]})
        return None


def read_records(log: Log, ids: range, root: Location = (), job: Job = UNATTENDED) -> Iterator[tuple[Record, int]]:
    """In the order of `ids`, each with the bytes that it takes. Most that lie outside `root` are skipped unparsed."""
    if not ids:
        return
    hint = json.dumps("/".join((*root, ""))).encode()[:-1] if root else b""
    for segment in range(segment_of(ids[0]), segment_of(ids[-1]) + ids.step, ids.step):
        for lines in log.read(segment, job, backwards=ids.step < 0):
            job.checkpoint()
            for line in lines.split(b"\n")[:: ids.step] if hint in lines else ():
                number = line[6 : line.find(b",")]
                if hint in line and number.isdigit() and int(number) in ids and (record := Record.decode(line)):
                    yield record, len(line) + record.size
