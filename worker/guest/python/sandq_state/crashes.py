"""Finds the objects whose own code crashes the interpreter, so that the next try leaves them out.

A try marks its place before it runs such code, where the mark outlasts the process.
"""

from __future__ import annotations

import os
from contextlib import suppress

# After so many, all that follows is given up. The worker allows a load as many tries.
MAX_CRASHES = 4
# No checkpoint holds this folder.
LOAD_MARKS = "/dev/shm/.sandq-load"
MARK_BYTES = 8


class Crashes:
    def __init__(self) -> None:
        # They count from 1.
        self.places: list[int] = []

    def gives_up_on(self, place: int) -> bool:
        return len(self.places) >= MAX_CRASHES and place > max(self.places)


class SaveCrashes(Crashes):
    """The mark is the offset of a file that a child shares with its parent, and takes no space."""

    def __init__(self) -> None:
        super().__init__()
        self.fd = os.open(__file__, os.O_RDONLY)

    def mark(self, place: int) -> None:
        os.lseek(self.fd, place, os.SEEK_SET)

    def note_end_of_child(self) -> bool:
        """Returns whether another try may do better."""
        place = os.lseek(self.fd, 0, os.SEEK_CUR)
        self.mark(0)
        self.places.append(place)
        return place > 0 and len(self.places) <= MAX_CRASHES


class LoadCrashes(Crashes):
    """A file has one mark for each try, since the next is in a new interpreter."""

    def __init__(self) -> None:
        super().__init__()
        self.fd = -1
        with suppress(OSError):
            self.fd = os.open(LOAD_MARKS, os.O_RDWR | os.O_CREAT, 0o600)
            while mark := os.read(self.fd, MARK_BYTES):
                self.places.append(int.from_bytes(mark, "little"))

    def mark(self, place: int) -> None:
        with suppress(OSError):
            os.pwrite(self.fd, place.to_bytes(MARK_BYTES, "little"), len(self.places) * MARK_BYTES)

    def close(self) -> None:
        with suppress(OSError):
            os.close(self.fd)
            os.unlink(LOAD_MARKS)
