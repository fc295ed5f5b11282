"""Tables in Markdown, LaTeX and spreadsheets, in which users' text stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

Grid = Sequence[Sequence[str]]  # The first row holds the headings.

LATEX_HEADER = "% Needs \\usepackage{booktabs,longtable}, and XeLaTeX or LuaLaTeX for names in other scripts.\n"
BOLD = "The best values are in bold"
ROWS_IN_A_FLOAT = 30  # A longer table breaks across pages.
HEADING_CHARACTERS = 14  # A longer heading takes more lines.
LINE_CHARACTERS = {"small": 75, "footnotesize": 82, "scriptsize": 90}  # Digits across the text of LaTeX's article.
BOLD_WIDTH = 1.15
GAP_CHARACTERS = 1.5  # Between two columns.

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


class Table(NamedTuple):
    caption: str
    grid: Grid
    labels: int  # How many columns, from the left, hold names rather than figures.
    name: str = ""  # To refer to it by, in LaTeX.
    best: Collection[tuple[int, int]] = ()  # The row and column of each cell to set in bold, in LaTeX and HTML.


def markdown_text(text: str) -> str:
    # An underscore inside a word is plain already, and these tables are also read as they stand.
    return re.sub(r"[\\`*|<>&$~]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def latex_text(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def spreadsheet_text(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def csv_table(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def markdown_table(caption: str, grid: Grid, labels: int = 2, notes: Sequence[str] = ()) -> str:
    """The first `labels` columns are set left, and the rest right."""
    return as_markdown([Table(caption, grid, labels)], notes)


def as_markdown(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    paragraphs = [f"{markdown_text(table.caption)}\n\n{_markdown_grid(table)}" for table in tables]
    paragraphs += [f"Note: {markdown_text(note)}\n" for note in notes]
    return "\n".join(paragraphs)


def _markdown_grid(table: Table) -> str:
    columns = []
    for number, column in enumerate(zip(*table.grid, strict=True)):
        cells = [markdown_text(cell) for cell in column]
        width = max(3, *map(len, cells))
        if number < table.labels:
            cells, rule = [cell.ljust(width) for cell in cells], "-" * width
        else:
            cells, rule = [cell.rjust(width) for cell in cells], ":".rjust(width, "-")
        columns.append([cells[0], rule, *cells[1:]])
    return "".join(f"| {' | '.join(row)} |\n" for row in zip(*columns, strict=True))


def latex_table(caption: str, grid: Grid, labels: int = 2, notes: Sequence[str] = (), name: str = "results") -> str:
    return as_latex([Table(caption, grid, labels, name)], notes)


def as_latex(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    """Each caption ends with the notes, so that a table stands by itself. One too wide for a page comes in parts."""
    blocks = [LATEX_HEADER]
    for table in tables:
        sentences = [table.caption, *([BOLD] if table.best else []), *(f"Note: {note}" for note in notes)]
        caption = " ".join(f"{sentence.removesuffix('.')}." for sentence in sentences)
        label = "tab:" + re.sub(r"[^a-zA-Z0-9.]+", "-", table.name)
        widths = _widths(table)
        for number, columns in enumerate(_column_parts(widths, table.labels), 1):
            width = sum(widths[column] for column in columns)
            size = next((size for size, fits in LINE_CHARACTERS.items() if width <= fits), "scriptsize")
            if number == 1:
                title = rf"\caption{{{latex_text(caption)}}}\label{{{label}}}"
            else:
                title = rf"\caption{{More columns of Table~\ref{{{label}}}.}}\label{{{label}-part{number}}}"
            blocks.append(_latex_part(table, columns, title, size))
    return "\n".join(blocks)


def _heading_lines(heading: str) -> list[str]:
    return textwrap.wrap(heading, HEADING_CHARACTERS, break_long_words=False, break_on_hyphens=False) or [""]


def _widths(table: Table) -> list[float]:
    """Of each column with its gap, in digits."""
    widths = [max(map(_width, _heading_lines(heading))) for heading in table.grid[0]]
    for row, cells in enumerate(table.grid[1:], 1):
        for column, cell in enumerate(cells):
            weight = BOLD_WIDTH if (row, column) in table.best else 1
            widths[column] = max(widths[column], weight * _width(cell))
    return [width + GAP_CHARACTERS for width in widths]


def _width(text: str) -> float:
    wide = sum(character.isupper() or character in "±%mw" for character in text)
    narrow = sum(character in " .,()" for character in text)
    return len(text) + 0.5 * wide - 0.3 * narrow


def _column_parts(widths: Sequence[float], labels: int) -> list[list[int]]:
    """The columns of each part. Every part repeats the labels."""
    parts = [list(range(labels))]
    for column in range(labels, len(widths)):
        is_full = sum(widths[other] for other in [*parts[-1], column]) > max(LINE_CHARACTERS.values())
        if is_full and len(parts[-1]) > labels:
            parts.append(list(range(labels)))
        parts[-1].append(column)
    return parts


def _latex_part(table: Table, columns: Sequence[int], title: str, size: str) -> str:
    sides = {column: "l" if column < table.labels else "r" for column in columns}

    def heading(column: int) -> str:
        lines = [latex_text(line) for line in _heading_lines(table.grid[0][column])]
        stacked = r" \\ ".join(lines)
        return (
            stacked
            if len(lines) == 1
            else rf"\begin{{tabular}}[b]{{@{{}}{sides[column]}@{{}}}}{stacked}\end{{tabular}}"
        )

    def cell(row: int, column: int) -> str:
        text = latex_text(table.grid[row][column])
        if (row, column) in table.best:
            return rf"\textbf{{{text}}}"
        return f"{{}}{text}" if column == 0 and text.startswith("(") else text  # Or \midrule may take it for a trim.

    head = [r"\toprule", " & ".join(map(heading, columns)) + r" \\", r"\midrule"]
    body = [" & ".join(cell(row, column) for column in columns) + r" \\" for row in range(1, len(table.grid))]
    style, alignment = rf"\{size}\setlength{{\tabcolsep}}{{3pt}}", "".join(sides.values())
    if len(body) <= ROWS_IN_A_FLOAT:
        opening = [r"\begin{table}[!htbp]", r"\centering", title, r"\medskip", style]
        opening += [rf"\begin{{tabular}}{{{alignment}}}", *head]
        closing = [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    else:
        opening = [r"\clearpage % So that no earlier table floats past this one."]
        opening += [rf"\begingroup{style}", rf"\begin{{longtable}}{{{alignment}}}", title + r" \\"]
        opening += [*head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot"]
        closing = [r"\end{longtable}", r"\endgroup"]
    return "\n".join([*opening, *body, *closing, ""])
