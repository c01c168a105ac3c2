"""Figures as a notebook treats them: any show(), or the end of the turn, closes them."""

from __future__ import annotations

from sandq_launcher.figures import Collector
from sandq_launcher.pictures import Pictures


class Plots(Collector):
    def __init__(self) -> None:
        super().__init__()
        self.wanted = True
        # Otherwise a long session would keep the data of plots that nothing refers to.
        self.shown.counts_closed_figures = False

    def closes_figures(self, block: bool | None) -> bool:
        return True

    def end_turn(self, value: object) -> None:
        """Write this turn's figures. One that is the turn's value counts, even if it is closed."""
        if self.pyplot is None:
            return
        try:
            if isinstance(value, self.pyplot.Figure):
                self.show(value)
            self.finish()
        finally:
            self.histories.clear()
            self.pictures = Pictures()
            self.close_all()
