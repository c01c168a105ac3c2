"""What an inspection has found, bounded, and its form on the wire."""

from __future__ import annotations

from _json import encode_basestring_ascii

MAX_FACTS = 5000
MAX_LINES_PER_NAME = 10
MAX_NAME_LENGTH = 300


class Facts:
    def __init__(self) -> None:
        self.file = ""
        self.lines: dict[tuple[str, str, str], list[int]] = {}
        self.count = 0

    def add(self, kind: str, name: str, line: int, max_length: int = MAX_NAME_LENGTH) -> None:
        if self.count >= MAX_FACTS:
            return
        if self.count == MAX_FACTS - 1:
            # Otherwise a flood of harmless names would hide what follows it.
            kind, name = "unreadable", "it has too many names"
        lines = self.lines.setdefault((kind, name[:max_length], self.file), [])
        if len(lines) < MAX_LINES_PER_NAME and line not in lines:
            lines.append(line)
            self.count += 1

    def add_all(self, others: Facts) -> None:
        for (kind, name, _), lines in others.lines.items():
            for line in lines:
                self.add(kind, name, line, len(name) + MAX_NAME_LENGTH)

    def has(self, kind: str, name: str) -> bool:
        return (kind, name, self.file) in self.lines

    def to_json(self) -> bytes:
        items = [
            f'{{"kind":"{kind}","name":{quote(name)},"file":{quote(file)},"line":{line}}}'
            for (kind, name, file), lines in self.lines.items()
            for line in lines
        ]
        return f"[{','.join(items)}]".encode()


def quote(text: str) -> str:
    """As a JSON string that any parser takes: without a NUL or a lone surrogate."""
    return encode_basestring_ascii(text.encode(errors="replace").decode().replace("\0", "?"))
