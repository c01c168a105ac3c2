"""Remembers the figures that show() has closed, so that savefig() can still save them.

A program written for a machine with no display asks pyplot for such a figure again, and gets a new
one: a placeholder. Until something is plotted on it, saving it saves the figure that was meant.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Numbers and labels, besides those of the latest show(). Each keeps a figure's data in memory.
MAX_EARLIER_NAMES = 20


class ShownFigures:
    def __init__(self) -> None:
        # By number and by label, the oldest first.
        self.by_name: dict[Any, Any] = {}
        self.last: Any = None
        # pyplot uses a closed figure's number again, where such a program expects the next one.
        self.counts_closed_figures = True
        # These three are about open figures.
        self.numbers: dict[Any, int] = {}
        self.placeholders: dict[Any, Any] = {}
        self.saved_placeholders: set[Any] = set()

    def on_request(self, figure: Any, name: Any) -> None:
        """pyplot.figure() has returned it for a number, a label or None."""
        is_new = figure not in self.numbers
        if is_new:
            is_automatic = name is None or isinstance(name, str)
            renumbers = is_automatic and self.counts_closed_figures
            self.numbers[figure] = self.next_number() if renumbers else figure.figure.number
        if name in self.by_name and (is_new or figure in self.placeholders):
            self.add_placeholder(figure, self.by_name[name])

    def next_number(self) -> int:
        names = [*self.by_name, *self.numbers.values()]
        return max((name for name in names if isinstance(name, int)), default=0) + 1

    def add_placeholder(self, figure: Any, shown: Any) -> None:
        self.placeholders[figure] = shown
        for name, other in self.by_name.items():
            if other is shown and isinstance(name, int):
                self.numbers[figure] = name

    def meant_by(self, figure: Any) -> Any:
        is_placeholder = figure in self.placeholders and not has_plot(figure)
        return self.placeholders[figure] if is_placeholder else figure

    def to_save(self, figure: Any) -> Any:
        meant = self.meant_by(figure)
        if meant is not figure:
            self.saved_placeholders.add(figure)
        return meant

    def was_only_for_saving(self, figure: Any) -> bool:
        return figure in self.saved_placeholders and not has_plot(figure)

    def names_of(self, figure: Any) -> list[Any]:
        number = self.numbers.get(figure, getattr(figure, "number", 0))
        return [number, figure.get_label()] if figure.get_label() else [number]

    def remember(self, figures: list[tuple[Any, list[Any]]]) -> None:
        """Takes figures with their names, the current figure last."""
        if not figures:
            return
        self.by_name = dict(list(self.by_name.items())[-MAX_EARLIER_NAMES:])
        for figure, names in figures:
            self.by_name.update(dict.fromkeys(names, figure))
            self.last = figure

    def on_close(self, figure: Any) -> None:
        if has_plot(figure):
            self.last = None
            for name in self.names_of(figure):
                self.by_name.pop(name, None)
        self.numbers.pop(figure, None)
        self.placeholders.pop(figure, None)
        self.saved_placeholders.discard(figure)


def has_plot(figure: Any) -> bool:
    """Empty axes, titles and labels do not count."""
    titles = [getattr(figure, name, None) for name in ("_suptitle", "_supxlabel", "_supylabel")]
    frame = [figure.patch, *figure.axes, *figure.legends, *titles]
    return any(child not in frame for child in figure.get_children()) or any(
        axes.has_data() or axes.texts or axes.tables or axes.artists or axes.containers
        for axes in figure.axes
    )
