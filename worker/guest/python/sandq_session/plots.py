"""Figures as a notebook treats them: any show(), or the end of the turn, closes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from io import BytesIO
from typing import TYPE_CHECKING, Any

from sandq_launcher.figures import Collector, History
from sandq_launcher.import_hooks import after_import

if TYPE_CHECKING:
    from sandq_launcher.import_hooks import Hook

# A stray label far away must not make a picture that takes all of the session's memory.
MAX_GROWTH = 3


class Plots(Collector):
    def __init__(self, add_display: Callable[[dict[str, Any]], None]) -> None:
        super().__init__()
        self.add_display = add_display
        # Otherwise a long session would keep the data of plots that nothing refers to.
        self.shown.counts_closed_figures = False
        # As InlineBackend names them.
        self.formats: list[str] = []

    def hooks(self) -> dict[str, Hook]:
        def adapt(module: Any) -> None:
            module.select_figure_formats = lambda _, formats, **__: self.choose_formats(formats)

        return {**super().hooks(), "IPython.core.pylabtools": after_import(adapt)}

    def choose_formats(self, formats: str | Iterable[str]) -> None:
        self.formats = [formats] if isinstance(formats, str) else sorted(formats)

    def render(self, figure: Any, file_format: str = "png") -> bytes:
        """A notebook grows a picture to hold a legend or a label that lies outside the figure."""
        options: dict[str, Any] = {"dpi": 2 * figure.dpi} if "retina" in self.formats else {}
        picture = BytesIO()
        self.savefig(figure, picture, format=file_format, **options)
        if overflows(figure):
            picture = BytesIO()
            self.savefig(figure, picture, format=file_format, bbox_inches="tight", **options)
        return picture.getvalue()

    def svg_of(self, figure: Any) -> str | None:
        if "svg" not in self.formats or self.pyplot is None:
            return None
        was_stale = figure.stale
        svg = self.render(figure, "svg")
        figure.stale = was_stale
        return svg.decode()

    def closes_figures(self, block: bool | None) -> bool:
        return True

    def show_value(self, value: object) -> None:
        bundle = {"text/plain": repr(value), **self.bundle_of(value)}
        self.pictures.add_shown(bundle)
        self.add_display(bundle)

    def show(self, figure: Any) -> None:
        self.display(figure, self.add_picture(figure))

    def on_left_open(self, figure: Any, history: History) -> None:
        super().on_left_open(figure, history)
        if not history.is_shown and history.file:
            self.display(figure, history.file.png())

    def display(self, figure: Any, png: bytes | None) -> None:
        if png:
            bundle = {"text/plain": repr(figure), "image/png": png}
            svg = self.svg_of(figure)
            self.add_display({**bundle, "image/svg+xml": svg} if svg else bundle)

    def end_turn(self) -> None:
        """Write this turn's figures."""
        try:
            self.finish()
        finally:
            if self.pyplot is not None:
                self.histories.clear()
                self.close_all()


def overflows(figure: Any) -> bool:
    try:
        needed, frame = figure.get_tightbbox(), figure.bbox_inches
    except TypeError:
        return False  # Before matplotlib 3.6.
    pixel = 1 / figure.dpi
    is_outside = min(*needed.min - frame.min, *frame.max - needed.max) < -pixel
    return is_outside and all(needed.size <= MAX_GROWTH * frame.size)
