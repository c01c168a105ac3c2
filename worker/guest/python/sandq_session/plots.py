"""Figures as a notebook treats them: showing one, or the end of the turn, closes it."""

from __future__ import annotations

import sys
from typing import Any

from sandq_launcher import reports
from sandq_launcher.figures import Collector


class Plots(Collector):
    def __init__(self) -> None:
        super().__init__()
        self.wanted = True

    def hook(self) -> None:
        from matplotlib._pylab_helpers import Gcf
        from matplotlib.backend_bases import FigureManagerBase

        def show(manager: Any) -> None:
            self.capture(manager.canvas.figure)
            Gcf.destroy(manager)

        super().hook()
        FigureManagerBase.show = show

    def end_turn(self, value: object) -> None:
        """Write this turn's figures. One that is the turn's value counts, even if it is closed."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        try:
            for number in pyplot.get_fignums():
                self.capture(pyplot.figure(number))
            if isinstance(value, pyplot.Figure):
                self.capture(value)
            for number, picture in enumerate(self.pictures, 1):
                with open(f"{reports.FOLDER}figure-{number}.png", "wb") as file:
                    file.write(picture)
        finally:
            self.pictures.clear()
            self.seen.clear()
            pyplot.close("all")
