"""Makes pyplot behave as on a desktop, and collects the figures that are shown or left open.

It hooks pyplot and the classes that all backends share, so `matplotlib.use("Agg")` changes nothing.
Other libraries' images and charts are collected too, as bundles.
"""

from __future__ import annotations

import atexit
import sys
from io import BytesIO

from . import bundles, import_hooks, reports
from .pictures import ImageFile, Pictures, image_file
from .shown import ShownFigures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .bundles import Bundle
    from .import_hooks import Hook

TEST_RUNNERS = ("unittest.case", "doctest", "_pytest.runner")
# They need Jupyter. Figures come back whatever the backend.
NOTEBOOK_BACKENDS = ("inline", "notebook", "nbagg", "widget", "ipympl")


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
    def __init__(self) -> None:
        self.wanted = False
        self.pyplot: Any = None
        self.pictures = Pictures()
        self.is_pausing = False
        self.shown = ShownFigures()

    def begin(self, *, wanted: bool) -> None:
        self.wanted = wanted
        self.pictures = Pictures()

    def hooks(self) -> dict[str, Hook]:
        return {
            "matplotlib": import_hooks.after_import(lambda module: wrap(module, "use", on_use)),
            "matplotlib.pyplot": import_hooks.after_import(self.hook),
            **bundles.hooks(self.show_value),
        }

    def hook_display(self, module: Any) -> None:
        """For a job, where IPython has no shell, and so its display() only prints."""

        def on_display(display: Any, *values: Any, **options: Any) -> Any:
            for value in values if not options.get("raw") else ():
                self.show_value(value)
            return display(*values, **options)

        wrap(module, "display", on_display)

    def show_value(self, value: object) -> None:
        if self.wanted:
            self.pictures.add_shown(self.bundle_of(value))
            self.finish_at_exit()

    def finish_at_exit(self) -> None:
        atexit.unregister(self.on_exit)
        atexit.register(self.on_exit)

    def bundle_of(self, value: object) -> Bundle:
        if not isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
            return bundles.bundle_of(value)
        png = self.png_of(value)
        return {"image/png": png} if png else {}

    def png_of(self, figure: Any) -> bytes | None:
        """Show a figure, even if it is closed, for a caller that displays it."""
        __import__("matplotlib.pyplot")
        if self.pyplot is None:
            return None
        self.add_picture(figure)
        number = self.histories[figure].picture if figure in self.histories else None
        return self.pictures.png(number) if number else None

    def hook(self, pyplot: Any) -> None:
        if self.pyplot is not None:
            return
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
        self.finish_at_exit()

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
        self.add_picture(figure)

    def add_picture(self, figure: Any) -> bytes | None:
        """Returns the picture, if it is a new one."""
        if not self.wanted or is_blank(figure) or self.shown.was_only_for_saving(figure):
            return None
        history = self.history_of(figure)
        history.is_animated = self.is_pausing
        if history.is_animated:
            return None
        png = history.file and history.file.png()
        if png and history.is_shown:
            return None
        png = png or self.draw(figure)
        figure.stale = False
        history.is_shown = True
        is_new = png is not None and hash(png) != history.digest
        if png is None:
            history.picture = history.digest = None
        elif is_new:
            history.picture, history.digest = self.pictures.add(png), hash(png)
        if history.file and history.picture:
            self.pictures.files[history.picture] = history.file
        return png if is_new else None

    def draw(self, figure: Any) -> bytes | None:
        try:
            return self.pictures.draw(figure, self.render)
        except Exception as error:
            print(f"A figure cannot be drawn: {type(error).__name__}: {error}", file=sys.stderr)
            return None

    def render(self, figure: Any) -> bytes:
        png = BytesIO()
        self.savefig(figure, png, format="png")
        return png.getvalue()

    def finish(self) -> None:
        """Add the open figures that have been neither shown nor saved as they now are."""
        for _, manager in sorted(self.managers.items()) if self.pyplot else ():
            history = self.history_of(manager.canvas.figure)
            if not history.is_shown:
                self.on_left_open(manager.canvas.figure, history)
        self.pictures.link_files()

    def on_left_open(self, figure: Any, history: History) -> None:
        if not history.is_saved:
            self.show(figure)

    def on_exit(self) -> None:
        if reports.in_main_process():
            self.finish()


def wrap(owner: Any, name: str, handler: Callable[..., Any]) -> None:
    """Send calls to the handler, with the original function as its first argument."""
    from functools import wraps

    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kw: handler(original, *args, **kw)))


def on_use(use: Any, backend: Any, *args: Any, **kwargs: Any) -> None:
    use("agg" if str(backend).lower().endswith(NOTEBOOK_BACKENDS) else backend, *args, **kwargs)


def is_blank(figure: Any) -> bool:
    return len(figure.get_children()) <= 1


def is_in_test() -> bool:
    """Tests are written for a machine with no display, where they can examine a shown figure."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") not in TEST_RUNNERS:
        frame = frame.f_back
    return frame is not None


collector = Collector()


def hooks_for_job() -> import_hooks.ImportHooks:
    display = {"IPython.core.display_functions": import_hooks.after_import(collector.hook_display)}
    return import_hooks.ImportHooks({**collector.hooks(), **display}, lends_to_libraries=False)
