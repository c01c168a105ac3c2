"""Figures as a notebook treats them: any show(), or the end of the turn, closes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sandq_launcher.figures import Collector, History


class Plots(Collector):
    def __init__(self, add_display: Callable[[dict[str, Any]], None]) -> None:
        super().__init__()
        self.add_display = add_display
        # Otherwise a long session would keep the data of plots that nothing refers to.
        self.shown.counts_closed_figures = False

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
            self.add_display({"text/plain": repr(figure), "image/png": png})

    def end_turn(self) -> None:
        """Write this turn's figures."""
        try:
            self.finish()
        finally:
            if self.pyplot is not None:
                self.histories.clear()
                self.close_all()
