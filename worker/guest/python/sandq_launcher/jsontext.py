"""JSON in and out, digit for digit, for values of any type and size.

The `json` module will not do: a job may bring its own, and it refuses much of what a
program can leave in a variable.
"""

from __future__ import annotations

import builtins
import sys
from _codecs import utf_16_decode, utf_16_encode
from _json import encode_basestring, make_scanner
from os import write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

# The program may have replaced builtins by the time that this module's functions run.
globals()["__builtins__"] = dict(vars(builtins))

# No broker carries more, so encoding stops there.
MAX_BYTES = 16 << 20
MAX_DEPTH = 890
# Converting a collection with more items takes long, and memory that the job may lack.
MAX_ITEMS = 1 << 20
PARTS_PER_WRITE = 4096
INFINITY = float("inf")


class TooLargeError(Exception):
    """The value's JSON would be longer than MAX_BYTES."""


class NoLimits:
    """Lifts the interpreter's limits on recursion and on the digits of an integer."""

    def __enter__(self) -> None:
        self.depth = sys.getrecursionlimit()
        sys.setrecursionlimit(max(self.depth, 5 * MAX_DEPTH))
        if hasattr(sys, "set_int_max_str_digits"):
            self.digits = sys.get_int_max_str_digits()
            sys.set_int_max_str_digits(0)

    def __exit__(self, *_: object) -> None:
        sys.setrecursionlimit(self.depth)
        if hasattr(sys, "set_int_max_str_digits"):
            sys.set_int_max_str_digits(self.digits)


class ScannerSettings:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


def parse(text: str) -> object:
    """Parse JSON that the worker has validated."""
    settings: Any = ScannerSettings
    with NoLimits():
        return make_scanner(settings)(text.lstrip(), 0)[0]


def dump(value: object, fd: int) -> None:
    def write_all(data: bytes) -> None:
        while data:
            data = data[write(fd, data) :]

    Encoder(write_all).encode(value)


def encode(value: object) -> bytes:
    pieces: list[bytes] = []
    Encoder(pieces.append).encode(value)
    return b"".join(pieces)


def size_of(text: str) -> int:
    return len(encode_basestring(text).encode(errors="surrogatepass"))


def text_of(value: object) -> str:
    try:
        return str(value)
    except BaseException:
        return f"<{type(value).__name__}>"


def key_of(key: object) -> str:
    if isinstance(key, str):
        return key
    return scalar_json(key) if key is None or isinstance(key, bool) else text_of(key)


def scalar_json(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        # Printing an integer takes more than linear time: many seconds, past this length.
        if value.bit_length() > MAX_BYTES // 8:
            raise TooLargeError
        return int.__repr__(value)
    if isinstance(value, float):
        return float.__repr__(value) if -INFINITY < value < INFINITY else "null"
    if isinstance(value, (str, bytes, bytearray)) and len(value) > MAX_BYTES:
        raise TooLargeError
    if isinstance(value, (set, frozenset)) and len(value) > MAX_ITEMS:
        raise TooLargeError
    return encode_basestring(value if isinstance(value, str) else text_of(value))


def is_numpy(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return isinstance(value, (getattr(numpy, "ndarray", ()), getattr(numpy, "generic", ())))


def plain_numpy(value: Any) -> object:
    """An array or a scalar of numpy's, as Python's own."""
    if value.size > MAX_ITEMS:
        raise TooLargeError
    if value.dtype.kind in "mM":
        return value.astype(str).tolist()
    if value.dtype.kind == "f" and value.dtype.itemsize > 8:
        return value.astype(float).tolist()
    return value.tolist()


class Encoder:
    """Writes JSON piece by piece: a large value must not push the job out of memory."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.write = write
        self.parts: list[str] = []
        self.size = 0
        self.ancestors: set[int] = set()

    def encode(self, value: object) -> None:
        with NoLimits():
            self.add_value(value)
        self.flush()

    def add(self, text: str) -> None:
        self.size += len(text)
        if self.size > MAX_BYTES:
            raise TooLargeError
        self.parts.append(text)
        if len(self.parts) >= PARTS_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        text = "".join(self.parts)
        if not text.isascii():
            # The trip through UTF-16 turns lone surrogates into U+FFFD.
            text = utf_16_decode(utf_16_encode(text, "surrogatepass")[0], "replace", True)[0]
        self.write(text.encode())
        self.parts.clear()

    def add_value(self, value: object) -> None:
        if not isinstance(value, (int, float, str)) and is_numpy(value):
            value = plain_numpy(value)
        if not isinstance(value, (dict, list, tuple)):
            self.add(scalar_json(value))
        elif len(value) > MAX_ITEMS:
            raise TooLargeError
        elif id(value) in self.ancestors or len(self.ancestors) >= MAX_DEPTH:
            self.add('"..."')
        else:
            self.ancestors.add(id(value))
            if isinstance(value, dict):
                self.add_object(value)
            else:
                self.add_array(value)
            self.ancestors.remove(id(value))

    def add_array(self, items: Iterable[object]) -> None:
        opener = "["
        for item in items:
            self.add(opener)
            self.add_value(item)
            opener = ","
        self.add("[]" if opener == "[" else "]")

    def add_object(self, members: dict[object, object]) -> None:
        opener = "{"
        # Keys such as 1 and "1" have one text; the last wins, as in a JSON parser.
        for name, member in {key_of(key): item for key, item in members.items()}.items():
            self.add(opener + encode_basestring(name) + ":")
            self.add_value(member)
            opener = ","
        self.add("{}" if opener == "{" else "}")
