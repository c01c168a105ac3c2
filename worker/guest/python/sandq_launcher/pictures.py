"""Pictures of figures, left where init finds them. Each is written at once, to outlast a kill."""

from __future__ import annotations

from io import BytesIO, FileIO
from os import fsdecode, stat, symlink, unlink
from os.path import realpath

from .reports import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Drawing takes the job's time. A copy of the job's own PNG does not, so only init bounds those.
MAX_DRAWN = 20
MAX_PICTURES = 100
WORK_FOLDER = "/sandbox/"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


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
        try:
            with FileIO(self.path) as file:
                content = file.readall()
        except OSError:
            return None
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
    return ImageFile(path) if is_image and path.startswith(WORK_FOLDER) else None


class Pictures:
    """Those of one job or turn, known by their numbers."""

    def __init__(self) -> None:
        self.drawn = 0
        self.files: dict[int, ImageFile] = {}

    def draw(self, figure: Any, savefig: Any) -> bytes | None:
        """The figure as PNG. The program did not ask for it, so warnings are silenced."""
        import logging
        import warnings

        if self.drawn >= MAX_DRAWN:
            report_loss()
            return None
        self.drawn += 1
        png = BytesIO()
        level = logging.root.manager.disable
        logging.disable()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                savefig(figure, png, format="png")
        finally:
            logging.disable(level)
        return png.getvalue()

    def add(self, png: bytes) -> int | None:
        # The job's forks take numbers too.
        for number in range(1, MAX_PICTURES + 1):
            try:
                create(f"{FOLDER}figure-{number}.png", png)
            except FileExistsError:
                continue
            except OSError:
                break
            return number
        report_loss()
        return None

    def link_files(self) -> None:
        """Tell init which pictures it can leave out, if it sends the job's own file."""
        for number, file in self.files.items():
            if file.is_intact():
                try:
                    symlink(file.path[len(WORK_FOLDER) :], f"{FOLDER}figure-{number}.saved")
                except OSError:
                    return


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
