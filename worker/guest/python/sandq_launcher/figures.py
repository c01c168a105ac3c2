"""Makes pyplot behave as on a desktop, and collects the figures that are shown or left open.

It hooks pyplot and the classes that all backends share, so `matplotlib.use("Agg")` changes nothing.
"""

from __future__ import annotations

import atexit
import sys

from . import reports
from .pictures import ImageFile, Pictures, image_file
from .shown import ShownFigures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

TEST_RUNNERS = ("unittest.case", "doctest", "_pytest.runner")


class History:
    """What has become of one figure."""

    def __init__(self) -> None:
        # The number and the hash of its latest picture.
        self.picture: int | None = None
        self.digest: int | None = None
        # Since its last change. matplotlib's `stale` tells of the next one.
        self.is_shown = False
        self.is_saved = False
        self.file: ImageFile | None = None
        # Set by pause(), which draws the figure and so clears `stale`.
        self.is_animated = False


class Collector:
    """Sits on sys.meta_path only to hook pyplot once that is imported."""

    def __init__(self) -> None:
        self.wanted = False
        self.pyplot: Any = None
        self.pictures = Pictures()
        self.is_pausing = False
        self.shown = ShownFigures()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "matplotlib.pyplot" or self.pyplot is not None:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec: Any = PathFinder.find_spec(name, path, target)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        load = spec.loader.exec_module

        def load_and_hook(module: Any) -> None:
            load(module)
            # Otherwise it is a job's own module of that name.
            if hasattr(module, "_pylab_helpers") and self.pyplot is None:
                self.hook(module)

        vars(spec.loader)["exec_module"] = load_and_hook
        return spec

    def hook(self, pyplot: Any) -> None:
        from weakref import WeakKeyDictionary

        from matplotlib.backend_bases import FigureManagerBase

        self.pyplot = pyplot
        self.managers = pyplot._pylab_helpers.Gcf.figs
        self.histories: WeakKeyDictionary[Any, History] = WeakKeyDictionary()
        self.savefig = pyplot.Figure.savefig
        wrap(pyplot, "show", self.on_show)
        wrap(pyplot, "pause", self.on_pause)
        wrap(pyplot, "figure", self.on_figure)
        wrap(pyplot, "gcf", self.on_gcf)
        wrap(pyplot, "clf", self.on_clf)
        wrap(pyplot.Figure, "savefig", self.on_savefig)
        wrap(FigureManagerBase, "destroy", self.on_close)
        FigureManagerBase.show = lambda manager: self.show(manager.canvas.figure)
        # Registered after matplotlib's own handler, to run before that closes the figures.
        atexit.register(self.on_exit)

    def on_show(self, show: Any, *args: Any, **kwargs: Any) -> None:
        show(*args, **kwargs)
        if self.closes_figures(kwargs.get("block")) and not self.is_pausing and not is_in_test():
            self.close_all()

    def closes_figures(self, block: bool | None) -> bool:
        """On a desktop, a show() that blocks returns once the windows have been closed."""
        return not self.pyplot.isinteractive() if block is None else block

    def close_all(self) -> None:
        figures = [manager.canvas.figure for manager in self.managers.values()]
        named = [
            (figure, self.shown.names_of(figure))
            for figure in figures
            if not is_blank(figure) and self.shown.meant_by(figure) is figure
        ]
        self.pyplot.close("all")
        self.shown.remember(named)

    def on_pause(self, pause: Any, *args: Any, **kwargs: Any) -> None:
        self.is_pausing = True
        try:
            pause(*args, **kwargs)
        finally:
            self.is_pausing = False

    def on_figure(self, get_figure: Any, num: Any = None, *args: Any, **kwargs: Any) -> Any:
        figure = get_figure(num, *args, **kwargs)
        self.shown.on_request(figure, num)
        if kwargs.get("clear"):
            self.shown.placeholders.pop(figure, None)
        return figure

    def on_clf(self, clf: Any) -> None:
        clf()
        self.shown.placeholders.pop(self.pyplot.gcf(), None)

    def on_gcf(self, gcf: Any) -> Any:
        is_new = not self.managers
        figure = gcf()
        if is_new and self.shown.last is not None:
            self.shown.add_placeholder(figure, self.shown.last)
        return figure

    def on_close(self, destroy: Any, manager: Any) -> None:
        figure = manager.canvas.figure
        if figure in self.histories and self.histories[figure].is_animated:
            self.show(figure)
        self.shown.on_close(figure)
        destroy(manager)

    def on_savefig(self, savefig: Any, figure: Any, *args: Any, **kwargs: Any) -> None:
        figure = self.shown.to_save(figure)
        history = self.history_of(figure)
        savefig(figure, *args, **kwargs)
        figure.stale = False
        history.is_saved = True
        file = image_file(args[0] if args else kwargs["fname"], kwargs.get("format"))
        history.file = file or history.file
        if file and history.is_shown and history.picture:
            self.pictures.files[history.picture] = file

    def history_of(self, figure: Any) -> History:
        history = self.histories.setdefault(figure, History())
        # In interactive mode, each change is drawn at once.
        if figure.stale or history.is_animated or self.pyplot.isinteractive():
            history.is_shown = history.is_saved = False
            history.file = None
        return history

    def show(self, figure: Any) -> None:
        if not self.wanted or is_blank(figure) or self.shown.was_only_for_saving(figure):
            return
        history = self.history_of(figure)
        history.is_animated = self.is_pausing
        if history.is_animated:
            return
        png = history.file and history.file.png()
        if png and history.is_shown:
            return
        png = png or self.draw(figure)
        figure.stale = False
        history.is_shown = True
        if png is None:
            history.picture = history.digest = None
        elif hash(png) != history.digest:
            history.picture, history.digest = self.pictures.add(png), hash(png)
        if history.file and history.picture:
            self.pictures.files[history.picture] = history.file

    def draw(self, figure: Any) -> bytes | None:
        try:
            return self.pictures.draw(figure, self.savefig)
        except Exception as error:
            print(f"A figure cannot be drawn: {type(error).__name__}: {error}", file=sys.stderr)
            return None

    def finish(self) -> None:
        """Add the open figures that have been neither shown nor saved as they now are."""
        for _, manager in sorted(self.managers.items()):
            history = self.history_of(manager.canvas.figure)
            if not history.is_shown and not history.is_saved:
                self.show(manager.canvas.figure)
        self.pictures.link_files()

    def on_exit(self) -> None:
        if reports.in_main_process():
            self.finish()


def wrap(owner: Any, name: str, handler: Callable[..., Any]) -> None:
    """Send calls to the handler, with the original function as its first argument."""
    from functools import wraps

    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kw: handler(original, *args, **kw)))


def is_blank(figure: Any) -> bool:
    return len(figure.get_children()) <= 1


def is_in_test() -> bool:
    """Tests are written for a machine with no display, where they can examine a shown figure."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") not in TEST_RUNNERS:
        frame = frame.f_back
    return frame is not None


collector = Collector()
