"""One table, shown as plain text, CSV, LaTeX or HTML. Users' text stays text in each."""

import csv
import io
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from emosv.evaluation.bootstrap import Estimate
from emosv.evaluation.significance import LEVEL, Compared

Cell = str | int | float | Estimate | Compared
Better = Callable[[list[float]], float] | None  # `min`, `max`, or None for no contest


class PValue(float):
    """A cell with three decimals, whatever the table's digits, or `<0.001`."""


class Name(str):
    """A cell or a title that is its real name in CSV, and `shown` everywhere else."""

    shown: str

    def __new__(cls, real: str, shown: str) -> Self:
        name = super().__new__(cls, real)
        name.shown = shown
        return name


_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"} | {
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "\N{MINUS SIGN}": "$-$", "*": "{*}",
}  # fmt: skip


def _latex(text: str) -> str:
    return re.sub(
        r"[\\~^<>|\[\]&%$#_{}\N{MINUS SIGN}]|^\*",
        lambda match: _LATEX.get(match[0], "\\" + match[0]),
        text,
    )


def _latex_number(text: str) -> str:
    """A star takes no width, so that decimal points stay in line."""
    return re.sub(r"-(?=\d)", "$-$", _latex(text)).replace("*", r"\rlap{$^*$}")


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _fields(cell: Cell) -> dict[str, str | float]:
    """Return what CSV holds of a cell, by the ending of the column's title."""
    if isinstance(cell, Compared):
        return _fields(cell.estimate) | {" p": cell.p}
    if isinstance(cell, Estimate):
        return dict(zip(("", " low", " high"), cell, strict=True))
    return {"": cell}


def text_width(text: str) -> int:
    """Columns on a terminal, where a Chinese character takes two."""
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def shortened(text: str, width: int) -> str:
    """Long names mostly differ at their start or their end, so the middle goes."""
    shown, keep = text, min(len(text), width) // 2
    while text_width(shown) > width:
        shown, keep = f"{text[:keep]}…{text[len(text) - keep :]}", keep - 1
    return shown


def _aligned(cells: Sequence[str], left: bool) -> list[str]:
    if not left and any(cell.endswith("*") for cell in cells):  # Decimal points stay in line.
        cells = [cell if cell.endswith("*") else f"{cell} " for cell in cells]
    width = max(map(text_width, cells))
    gaps = (" " * (width - text_width(cell)) for cell in cells)
    return [cell + gap if left else gap + cell for cell, gap in zip(cells, gaps, strict=True)]


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. The first column names the rows.

    `Compared(estimate, p)` shows the estimate, with a star if p < 0.05, and CSV gets p as a column.
    `PValue(p)` shows p itself. `with_best` sets the best cells in bold.
    """

    name: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    digits: int | Sequence[int] = 1  # decimals, of all columns or of each
    bold: frozenset[tuple[int, int]] = frozenset()  # row and column

    def with_best(
        self, better: Better | Sequence[Better], per: Literal["column", "row"] = "column"
    ) -> Table:
        """Set the best number of each column, or of each row, in bold (but not in text or CSV).

        `better` is `min` or `max`, or has one of them or None for every column, the first too (or
        for every row). Numbers that print alike tie, and a number with no rival is not marked.
        """
        rows, columns = range(len(self.rows)), range(len(self.header))
        lines = [[(row, column) for row in rows] for column in columns]
        if per == "row":
            lines = [[(row, column) for column in columns] for row in rows]
        rules = better if isinstance(better, Sequence) else [better] * len(lines)
        bold = set(self.bold)
        for line, rule in zip(lines, rules, strict=True):
            numbers = {at: x for at in line if not math.isnan(x := self._rounded(*at))}
            if rule and len(numbers) > 1:
                best = rule(list(numbers.values()))
                bold |= {at for at, number in numbers.items() if number == best}
        return replace(self, bold=frozenset(bold))

    def decimals(self, column: int) -> int:
        return self.digits if isinstance(self.digits, int) else self.digits[column]

    def _rounded(self, row: int, column: int) -> float:
        number = _fields(self.rows[row][column])[""]
        if isinstance(number, str | PValue):
            return math.nan
        return round(float(number), self.decimals(column))

    def value(self, cell: Cell, column: int) -> str:
        match cell:
            case Compared():
                return self.value(cell.estimate, column) + "*" * bool(cell.p < LEVEL)
            case Estimate():
                return self.value(cell.value, column)
            case Name():
                return cell.shown
            case float() if math.isnan(cell):
                return "-"
            case PValue():
                return "<0.001" if cell < 0.001 else f"{cell:.3f}"
            case float():
                return f"{cell:z.{self.decimals(column)}f}"
        return str(cell)

    def interval(self, cell: Cell, column: int) -> str:
        cell = cell.estimate if isinstance(cell, Compared) else cell
        if isinstance(cell, Estimate) and not math.isnan(cell.low):
            return f"[{self.value(cell.low, column)}, {self.value(cell.high, column)}]"
        return ""

    def p_value(self, cell: Cell) -> str:
        if not isinstance(cell, Compared) or math.isnan(cell.p):
            return ""
        return "p < 0.001" if cell.p < 0.001 else f"p = {cell.p:.3f}"

    def _cells(self, intervals: bool, latex: bool = False, bold: str = "%s") -> list[list[str]]:
        def shown(row: int, column: int, cell: Cell) -> str:
            value, interval = self.value(cell, column), self.interval(cell, column) * intervals
            if latex:
                typeset = _latex if isinstance(cell, str) else _latex_number
                value, interval = typeset(value), typeset(interval)
            return f"{bold % value if (row, column) in self.bold else value} {interval}".strip()

        lines = enumerate([list[Cell](self.header), *self.rows], -1)
        return [[shown(row, *item) for item in enumerate(cells)] for row, cells in lines]

    def text(self, intervals: bool = False, width: int = 10_000) -> str:
        """Columns that pass the width go on below, beside the first column again."""
        names, *columns = (
            _aligned([shortened(cell, width * 2 // 5) for cell in column], left=number == 0)
            for number, column in enumerate(zip(*self._cells(intervals), strict=True))
        )
        blocks = [names]
        for column in columns:
            if text_width(f"{blocks[-1][0]}  {column[0]}") > width:
                blocks.append(names)
            blocks[-1] = [f"{line}  {cell}" for line, cell in zip(blocks[-1], column, strict=True)]
        return textwrap.fill(self.caption, width) + "\n" + "\n\n".join(map("\n".join, blocks))

    def markdown(self) -> str:
        header, *rows = self._cells(intervals=True, bold="**%s**")
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def csv(self) -> str:
        """Intervals and p-values get columns of their own."""
        columns: list[Sequence[str | float]] = []
        for title, *cells in zip(self.header, *self.rows, strict=True):
            fields = [_fields(cell) for cell in cells]
            for end in max(fields, key=len, default=[""]):
                columns.append([title + end, *(field.get(end, math.nan) for field in fields)])
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(
            [_inert(x) if isinstance(x, str) else "" if math.isnan(x) else x for x in row]
            for row in zip(*columns, strict=True)
        )
        return output.getvalue()

    def latex(self, intervals: bool = True) -> str:
        """Return a tabular for the booktabs package."""
        cells = self._cells(intervals, True, r"\textbf{%s}")
        header, *rows = (" & ".join(row) + r" \\" for row in cells)
        begin = r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}"
        body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([f"% {' '.join(self.caption.split())}", begin, *body, r"\end{tabular}"])
