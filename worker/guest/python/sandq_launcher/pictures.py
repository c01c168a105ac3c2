"""Pictures of what is shown, left for init. Each is written at once, to outlast a kill."""

from __future__ import annotations

from io import FileIO
from itertools import islice
from os import fsdecode, stat, symlink, unlink, walk
from os.path import join, lexists, realpath
from time import time_ns

from .bundles import is_chart
from .interpreter import WORK_FOLDER
from .reports import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Drawing takes the job's time. A copy of the job's own PNG does not, so only init bounds those.
MAX_DRAWN = 20
MAX_PICTURES = 100
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
# The best first. init/output_files.c has the same endings.
ENDINGS = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/gif": "gif",
    "image/webp": "webp",
    "image/svg+xml": "svg",
    "text/html": "html",
}
MAX_FILES_COMPARED = 10000


class ImageFile:
    """An image that the program has just saved in its working folder."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.saved_version = self.version()

    def version(self) -> tuple[int, int] | None:
        try:
            status = stat(self.path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def is_intact(self) -> bool:
        return self.saved_version is not None and self.saved_version == self.version()

    def png(self) -> bytes | None:
        content = read(self.path)
        return content if content.startswith(b"\x89PNG") and self.is_intact() else None


def image_file(target: Any, file_format: str | None) -> ImageFile | None:
    """What savefig has written, if that may come back as an image."""
    try:
        path = realpath(fsdecode(target))
    except TypeError:
        return None
    if file_format is None and "." not in path.rpartition("/")[2]:
        path += ".png"
    is_image = path.lower().endswith(IMAGE_SUFFIXES)
    is_image = is_image and (file_format is None or f".{file_format.lower()}" in IMAGE_SUFFIXES)
    return ImageFile(path) if is_image and path.startswith(f"{WORK_FOLDER}/") else None


class Pictures:
    """Those of one job or turn, known by their numbers."""

    def __init__(self) -> None:
        self.drawn = 0
        self.files: dict[int, ImageFile] = {}
        self.began_ns = time_ns()
        # The size and the hash of each.
        self.digests: set[tuple[int, int]] = set()
        # Those that may be copies of a file, though no savefig() has said so.
        self.maybe_saved: dict[tuple[int, int], int] = {}

    def draw(self, figure: Any, render: Callable[[Any], bytes]) -> bytes | None:
        """The figure as PNG. The program did not ask for it, so warnings are silenced."""
        import logging
        import warnings

        if self.drawn >= MAX_DRAWN:
            report_loss()
            return None
        self.drawn += 1
        level = logging.root.manager.disable
        logging.disable()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return render(figure)
        finally:
            logging.disable(level)

    def add(self, content: bytes, ending: str = "png") -> int | None:
        self.digests.add(digest_of(content))
        # The job's forks take numbers too.
        for number in range(1, MAX_PICTURES + 1):
            if any(lexists(f"{FOLDER}figure-{number}.{other}") for other in ENDINGS.values()):
                continue
            try:
                create(f"{FOLDER}figure-{number}.{ending}", content)
            except FileExistsError:
                continue
            except OSError:
                break
            return number
        report_loss()
        return None

    def add_shown(self, bundle: dict[str, Any]) -> None:
        """Add a bundle's image, or its chart's page, unless that is here already."""
        mime = next((mime for mime in ENDINGS if mime in bundle), None)
        if mime is None or (mime == "text/html" and not is_chart(bundle)):
            return
        content = content_of(mime, bundle[mime])
        if not content or digest_of(content) in self.digests:
            return
        if number := self.add(content, ENDINGS[mime]):
            self.maybe_saved[digest_of(content)] = number

    def png(self, number: int) -> bytes:
        return read(f"{FOLDER}figure-{number}.png")

    def find_saved_copies(self) -> None:
        """Among the files that have changed, since only those come back."""
        sizes = {size for size, _ in self.maybe_saved}
        paths = (join(folder, name) for folder, _, names in walk(WORK_FOLDER) for name in names)
        for path in islice(paths, MAX_FILES_COMPARED if sizes else 0):
            try:
                status = stat(path, follow_symlinks=False)
            except OSError:
                continue
            is_candidate = status.st_size in sizes and status.st_ctime_ns >= self.began_ns
            if is_candidate and (number := self.maybe_saved.get(digest_of(read(path)))):
                self.files[number] = ImageFile(path)

    def link_files(self) -> None:
        """Tell init which pictures it can leave out, if it sends the job's own file."""
        self.find_saved_copies()
        for number, file in self.files.items():
            if file.is_intact():
                try:
                    symlink(file.path[len(WORK_FOLDER) + 1 :], f"{FOLDER}figure-{number}.saved")
                except OSError:
                    return


def digest_of(content: bytes) -> tuple[int, int]:
    return len(content), hash(content)


def content_of(mime: str, data: object) -> bytes:
    """A bundle may hold an image as bytes, or in base64."""
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    if not isinstance(data, str):
        return b""
    if mime.endswith(("+xml", "/html")):
        return data.encode(errors="replace")
    from binascii import a2b_base64

    try:
        return a2b_base64(data)
    except ValueError:
        return b""


def read(path: str) -> bytes:
    try:
        with FileIO(path) as file:
            return file.readall()
    except OSError:
        return b""


def create(path: str, content: bytes) -> None:
    with FileIO(path, "x") as file:
        try:
            rest = memoryview(content)
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            unlink(path)
            raise


def report_loss() -> None:
    """Have the result's `truncated` list `figures`."""
    try:
        create(FOLDER + "figures-cut", b"")
    except OSError:
        return
