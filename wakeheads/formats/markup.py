"""Tables in Markdown, LaTeX and spreadsheets, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Grid = Sequence[Sequence[str]]  # The first row holds the headings.


class Table(NamedTuple):
    caption: str
    grid: Grid
    labels: int  # How many columns, from the left, hold names rather than figures.


_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "±": r"$\pm$",
}


def markdown_text(text: str) -> str:
    # An underscore inside a word is plain already, and these tables are also read as they stand.
    return re.sub(r"[\\`*|<>&$~]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def spreadsheet_text(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def csv_table(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def markdown_table(caption: str, grid: Grid, labels: int = 2, notes: Sequence[str] = ()) -> str:
    """The first `labels` columns are set left, and the rest right."""
    rows = [[markdown_text(cell) for cell in row] for row in grid]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width if i < labels else "-" * (width - 1) + ":" for i, width in enumerate(widths)])
    lines = (
        " | ".join(cell.ljust(widths[i]) if i < labels else cell.rjust(widths[i]) for i, cell in enumerate(row))
        for row in rows
    )
    table = "".join(f"| {line} |\n" for line in lines)
    return f"{markdown_text(caption)}\n\n{table}" + "".join(f"\nNote: {markdown_text(note)}\n" for note in notes)


def latex_table(caption: str, grid: Grid, labels: int = 2, notes: Sequence[str] = ()) -> str:
    heading, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in grid)
    alignment = "l" * labels + "r" * (len(grid[0]) - labels)
    opening = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
    ]
    closing = [r"\end{tabular}", *(rf"\par\small {latex_text(note)}" for note in notes), r"\end{table}", ""]
    return "\n".join([*opening, r"\hline", heading, r"\hline", *body, r"\hline", *closing])
