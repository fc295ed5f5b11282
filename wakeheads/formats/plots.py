"""Figures with a panel for each title, saved so that the same figure gives the same bytes."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wakeheads.formats.atomic import write_file

PANELS_ACROSS = 3
TRUE_TYPE = 42  # Publishers often refuse Matplotlib's default, Type 3 fonts.


def new_figure(titles: Sequence[str], x_label: str, y_label: str, width: float = 4.2) -> tuple[Figure, dict[str, Axes]]:
    across = min(len(titles), PANELS_ACROSS)
    down = -(-len(titles) // across)
    figure, panels = Figure(figsize=(width * across + 2, 3.3 * down), layout="constrained"), {}
    for number, title in enumerate(titles, 1):
        panel = panels[title] = figure.add_subplot(down, across, number, xlabel=x_label, ylabel=y_label)
        panel.set_title(title, parse_math=False)
        panel.grid(alpha=0.3)
    return figure, panels


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Add one legend for all panels, write PNG and PDF, and return the PNG."""
    lines = {
        label: line for panel in figure.axes for line, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    for text in figure.legend(lines.values(), lines, loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        image = io.BytesIO()
        with warnings.catch_warnings(), rc_context({"pdf.fonttype": TRUE_TYPE}):
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables beside it have the name in full.
            figure.savefig(image, format=kind, dpi=110, metadata=metadata)
        figure.set_layout_engine("none")  # The first pass has placed everything.
        write_file(stem.with_name(f"{stem.name}.{kind}"), image.getvalue())
    return image.getvalue()
