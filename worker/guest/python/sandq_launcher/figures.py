"""Collects the matplotlib figures that a program shows or leaves open, and does not save.

It hooks the classes that all backends share, so it works after `matplotlib.use("Agg")` too.
"""

from __future__ import annotations

import atexit
from io import BytesIO, FileIO

from . import reports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_FIGURES = 20


class Collector:
    """Sits on sys.meta_path only to learn that pyplot is being imported."""

    def __init__(self) -> None:
        self.wanted = False
        self.hooked = False
        self.pictures: list[bytes] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "matplotlib.pyplot" and not self.hooked:
            self.hooked = True
            try:
                self.hook()
            except (ImportError, AttributeError):
                return  # Not the real matplotlib; pyplot's own import will tell.

    def hook(self) -> None:
        from functools import wraps
        from weakref import WeakKeyDictionary

        from matplotlib._pylab_helpers import Gcf
        from matplotlib.backend_bases import FigureManagerBase
        from matplotlib.figure import Figure

        # Each figure that was saved or shown, and the picture taken when it was shown.
        self.seen: WeakKeyDictionary[Any, bytes | None] = WeakKeyDictionary()
        self.savefig = Figure.savefig

        @wraps(Figure.savefig)
        def savefig(figure: Any, *args: Any, **kwargs: Any) -> None:
            self.forget_unchanged(figure)
            self.savefig(figure, *args, **kwargs)
            self.mark_seen(figure, None)

        Figure.savefig = savefig
        FigureManagerBase.show = lambda manager: self.capture(manager.canvas.figure)
        # Registered after matplotlib's own handler, to run before that closes the figures.
        atexit.register(self.write_all, Gcf)

    def mark_seen(self, figure: Any, picture: bytes | None) -> None:
        self.seen[figure] = picture
        # Any later change to the figure sets this again.
        figure.stale = False

    def forget_unchanged(self, figure: Any) -> None:
        """Drop the picture of a figure that is being saved just as it was shown."""
        picture = self.seen.get(figure)
        if picture is not None and not figure.stale:
            self.pictures.remove(picture)
            self.seen[figure] = None

    def capture(self, figure: Any) -> None:
        if not self.wanted or len(self.pictures) >= MAX_FIGURES:
            return
        is_blank = len(figure.get_children()) <= 1
        if is_blank or (figure in self.seen and not figure.stale):
            return
        picture = self.render(figure)
        self.mark_seen(figure, picture)
        if picture is not None:
            self.pictures.append(picture)

    def render(self, figure: Any) -> bytes | None:
        """The figure as PNG. The program did not ask for it, so it hears of no trouble."""
        import logging
        import warnings

        png = BytesIO()
        level = logging.root.manager.disable
        logging.disable()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.savefig(figure, png, format="png")
        except Exception:
            return None
        finally:
            logging.disable(level)
        return png.getvalue()

    def write_all(self, open_figures: Any) -> None:
        if not reports.in_main_process():
            return
        for _, manager in sorted(open_figures.figs.items()):
            self.capture(manager.canvas.figure)
        try:
            for number, picture in enumerate(self.pictures, 1):
                with FileIO(f"{reports.FOLDER}figure-{number}.png", "w") as file:
                    file.write(picture)
        except OSError:
            return


collector = Collector()
