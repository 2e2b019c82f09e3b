"""An account of what a search could not look into."""

from dataclasses import dataclass, field

from fsmcp.adapters.filesystem.names import counted

MAX_NAMED = 20


@dataclass
class Names:
    """Counts files, and keeps what is said of the first few."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, text: str) -> None:
        self.count += 1
        if len(self.first) < MAX_NAMED:
            self.first.append(text)

    def listed(self, separator: str = ", ") -> str:
        more = f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else ""
        return separator.join(self.first) + more


class Gaps:
    """The files that a search left out, wholly or in part."""

    def __init__(self) -> None:
        self.binaries = Names()
        self.pictures = Names()
        self.failures = Names()
        self.partial = Names()

    def notes(self) -> list[str]:
        notes = []
        if self.failures.count:
            notes.append(f"Not searched, {counted(self.failures.count, 'document')}: {self.failures.listed(' ')}")
        if self.partial.count:
            notes.append(
                f"Not searched in full, {counted(self.partial.count, 'file')}: {self.partial.listed()}. "
                "In a document, read_file marks each such place, as a scan or a picture, with [Not read: ...]."
            )
        if self.pictures.count:
            notes.append(
                f"Not searched, {counted(self.pictures.count, 'picture')}: {self.pictures.listed()}. "
                "To search pictures by OCR, name one as path, or their ending in include, such as '*.png'."
            )
        if self.binaries.count:
            notes.append(
                f"Not searched, {counted(self.binaries.count, 'binary file')} of a packed or unknown format: "
                f"{self.binaries.listed()}."
            )
        return notes
