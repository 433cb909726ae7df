"""One table, shown as plain text, CSV, LaTeX or HTML. Users' text stays text in each."""

import csv
import io
import math
import re
from dataclasses import dataclass

from emosv.evaluation.summary import Estimate

Cell = str | int | float | Estimate

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"} | {
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
}  # fmt: skip


def _latex(text: str) -> str:
    return re.sub(
        r"[\\~^<>|\[\]&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text
    )


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    digits: int = 1

    def value(self, cell: Cell) -> str:
        number = cell.value if isinstance(cell, Estimate) else cell
        if isinstance(number, float):
            return "-" if math.isnan(number) else f"{number:z.{self.digits}f}"
        return str(number)

    def interval(self, cell: Cell) -> str:
        if isinstance(cell, Estimate) and not math.isnan(cell.low):
            return f"[{self.value(cell.low)}, {self.value(cell.high)}]"
        return ""

    def _cells(self, intervals: bool) -> list[list[str]]:
        def shown(cell: Cell) -> str:
            return f"{self.value(cell)} {self.interval(cell) if intervals else ''}".strip()

        return [self.header, *([shown(cell) for cell in row] for row in self.rows)]

    def text(self, intervals: bool = False) -> str:
        cells = self._cells(intervals)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = (
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        )
        return "\n".join([self.caption, *lines])

    def markdown(self) -> str:
        header, *rows = self._cells(intervals=True)
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def csv(self) -> str:
        """An estimate takes three columns: value, low and high."""
        wide = [
            any(isinstance(row[i], Estimate) for row in self.rows) for i in range(len(self.header))
        ]
        header = [
            name + end
            for name, is_wide in zip(self.header, wide, strict=True)
            for end in (("", " low", " high") if is_wide else ("",))
        ]
        output = io.StringIO()
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(map(_inert, header))
        for row in self.rows:
            flat = (x for cell in row for x in (cell if isinstance(cell, Estimate) else [cell]))
            writer.writerow(
                _inert(x) if isinstance(x, str) else "" if math.isnan(x) else round(x, 4)
                for x in flat
            )
        return output.getvalue()

    def latex(self) -> str:
        """A tabular for the booktabs package."""
        header, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in self._cells(intervals=True)
        )
        begin = r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}"
        body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([f"% {' '.join(self.caption.split())}", begin, *body, r"\end{tabular}"])
