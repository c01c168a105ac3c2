"""The fields in which a save or a load tells the worker how it went."""

from __future__ import annotations

from collections.abc import Iterable

MAX_NAME_LENGTH = 200
MAX_BYTES_OF_NAMES = 128 * 1024
DONE, NO_MEMORY, AGAIN = b"D\0", b"B\0", b"A\0"


def field(tag: str, text: str) -> bytes:
    cut = text if len(text) <= MAX_NAME_LENGTH else f"{text[:MAX_NAME_LENGTH]}..."
    return (tag + cut.replace("\0", "?") + "\0").encode(errors="replace")


def names(tag: str, texts: Iterable[str]) -> bytes:
    fields = bytearray()
    for text in texts:
        if len(fields) > MAX_BYTES_OF_NAMES:
            return bytes(fields + field(tag, "..."))
        fields += field(tag, text)
    return bytes(fields)


def failure(error: BaseException) -> bytes:
    if isinstance(error, MemoryError):
        return NO_MEMORY
    return field("F", f"{type(error).__name__}: {error}")
