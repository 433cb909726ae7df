"""CSV files as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.files import read_text
from emosv.io.labels import ratings

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # lines of titles and notes that may stand above the header


def plain_word(cell: str) -> str:
    """Return a name or label, without the differences that a reader would not see."""
    text = " ".join(unicodedata.normalize("NFKC", cell).replace("\0", " ").split())
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)  # a spreadsheet may write 12 as 12.0


@dataclass(frozen=True)
class Row:
    where: str  # file:line
    cells: dict[str, str]
    others: dict[str, str]  # of the columns that were not asked for, by title

    def __getitem__(self, column: str) -> str:
        """Return the cell, or nothing if the sheet has no such column."""
        return self.cells.get(column, "")

    def word(self, column: str) -> str:
        return plain_word(self[column])

    def ratings(self, *columns: str) -> tuple[float, ...]:
        return ratings([self.word(column) for column in columns], self.where)


def _plain(name: str) -> str:
    """`Split_Set`, `split set` and `SplitSet` name one column."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).lower()


def _find_header(path: Path, text: str, required: Sequence[str], advice: str) -> tuple[int, str]:
    """Return the first line, and the separator, that yield every required column."""
    wanted, best = {_plain(name) for name in required}, [""]
    for number, line in enumerate(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if wanted <= set(map(_plain, cells)):
                return number, separator
            best = max(best, cells, key=lambda row: (len(wanted & set(map(_plain, row))), len(row)))
    missing = next(name for name in required if _plain(name) not in map(_plain, best))
    raise EmosvError(
        f"{path} has no column '{missing}'; its header must name {', '.join(required)}. "
        f"The likeliest header is: {', '.join(best)}. {advice}".rstrip()
    )


def _columns(where: str, header: list[str], titles: Mapping[str, str]) -> dict[str, int]:
    """Return the position of each name whose title the header has."""
    names, columns = [_plain(cell) for cell in header], {}
    unknown = set(names) - set(map(_plain, titles.values()))
    for name, title in titles.items():
        if names.count(_plain(title)) > 1:
            raise EmosvError(f"{where}: two columns are called '{title}'")
        if _plain(title) in names:
            columns[name] = names.index(_plain(title))
        elif near := get_close_matches(_plain(title), unknown, n=1, cutoff=0.85):
            raise EmosvError(f"{where}: unknown column '{near[0]}'; did you mean '{title}'?")
    return columns


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
    advice: str = "",
) -> list[Row]:
    """Return the rows under the header, with the named columns. Empty rows are passed over.

    `renamed` gives the sheet's own title for some names. `advice` is for one who lacks a column.
    """
    text, rows, renamed = read_text(path), [], renamed or {}
    taken = set(map(_plain, renamed.values()))
    titles = {name: name for name in [*required, *optional] if _plain(name) not in taken}
    titles |= {name: name for name in required} | dict(renamed)
    try:
        needed = [titles[name] for name in dict.fromkeys([*required, *renamed])]
        above, separator = _find_header(path, text, needed, advice)
        body = io.StringIO(text.split("\n", above)[-1])
        reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
        header = next(reader)
        columns = _columns(f"{path}:{above + 1}", header, titles)
        others = {
            plain_word(title): column
            for column, title in enumerate(header)
            if _plain(title) and column not in columns.values()
        }
        for record in reader:
            where, cells = f"{path}:{above + reader.line_num}", [cell.strip() for cell in record]
            if not any(cells) or cells[0].startswith("```"):
                continue
            if any(cells[len(header) :]) or len(cells) <= max(columns.values()):
                raise EmosvError(
                    f"{where}: {len(cells)} cells under {len(header)} column names. "
                    f"A cell that holds '{separator}' needs quotes around it"
                )
            cells += [""] * (len(header) - len(cells))
            named, rest = (
                {key: cells[at] for key, at in each.items()} for each in (columns, others)
            )
            row = Row(where, named, rest)
            if empty := [titles[name] for name in required if not row[name]]:
                raise EmosvError(f"{where}: '{empty[0]}' is empty; fill it in or delete the row")
            rows.append(row)
    except csv.Error as cause:
        raise EmosvError(f"{path} is not a CSV file: {cause}") from None
    if not rows:
        raise EmosvError(f"{path} has a header and no rows")
    return rows
