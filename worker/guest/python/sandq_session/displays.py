"""What a turn has displayed: the `displays` of its result."""

from __future__ import annotations

import os
from binascii import b2a_base64
from typing import TYPE_CHECKING, Any

from sandq_launcher import jsontext, pictures, reports

from .plots import Plots

if TYPE_CHECKING:
    from sandq_launcher.bundles import Bundle

REPORT = reports.FOLDER + "displays.json"
MAX_DISPLAYS = 1000
# With the commas between them, this is less than init sends.
MAX_BYTES = 15 << 20


class Displays:
    def __init__(self) -> None:
        self.plots = Plots(self.append)
        # Each as JSON, after its display_id.
        self.items: list[tuple[str | None, bytes]] = []
        self.size = 0
        self.is_cut = False

    def clear(self) -> None:
        self.items, self.size, self.is_cut = [], 0, False

    def begin_turn(self) -> None:
        """What a thread has shown since the last one is dropped, as its output is."""
        self.clear()
        self.plots.begin(wanted=True)

    def publish(self, bundle: Bundle, display_id: str | None, *, is_update: bool) -> None:
        """For display(), which also prints."""
        text = bundle.get("text/plain")
        if isinstance(text, str) and os.environ.get("SANDQ_DISPLAY_PRINTS") != "0":
            print(text)
        places = [
            place for place, item in enumerate(self.items) if is_update and item[0] == display_id
        ]
        if not places:
            self.add(bundle, display_id)
            return
        self.plots.pictures.add_shown(bundle)
        for place in places:
            self.size -= len(self.items[place][1])
            self.items[place] = display_id, self.encode(bundle)

    def add(self, bundle: Bundle, display_id: str | None = None) -> None:
        self.plots.pictures.add_shown(bundle)
        self.append(bundle, display_id)

    def append(self, bundle: Bundle, display_id: str | None = None) -> None:
        if len(self.items) < MAX_DISPLAYS:
            self.items.append((display_id, self.encode(bundle)))
        else:
            self.is_cut = True

    def encode(self, bundle: Bundle) -> bytes:
        """One that has no room keeps its plain text, if that has."""
        for form in bundle, {"text/plain": bundle.get("text/plain", "")}:
            try:
                text = jsontext.encode({mime: plain(mime, data) for mime, data in form.items()})
            except jsontext.TooLargeError:
                text = b""
            if 0 < len(text) <= MAX_BYTES - self.size:
                self.size += len(text)
                return text
            self.is_cut = True
        return b"{}"

    def write(self) -> None:
        """To the worker, a null says that some are missing."""
        texts = [text for _, text in self.items if text != b"{}"] + [b"null"] * self.is_cut
        self.clear()
        if not texts:
            return
        try:
            pictures.create(REPORT, b"[%s]" % b",".join(texts))
        except OSError:
            pictures.create(REPORT, b"")


def plain(mime: str, data: Any) -> object:
    if not isinstance(data, (bytes, bytearray, memoryview)):
        return data
    if mime.startswith("text/") or mime.endswith("+xml"):
        return bytes(data).decode(errors="replace")
    return b2a_base64(data, newline=False).decode()
