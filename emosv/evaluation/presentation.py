"""How results are shown: which measures, with how many digits, by what names, against what."""

import argparse
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from emosv.errors import EmosvError, nearest
from emosv.evaluation.tables import Better, Name

MEASURES = {  # name: title, decimals
    "eer": ("EER (%)", 2),
    "eer_kaldi": ("Kaldi's EER (%)", 2),
    "identification": ("Identification (%)", 1),
    "min_dcf": ("minDCF", 3),
    "act_dcf": ("actDCF", 3),
    "cllr": ("Cllr", 3),
    "min_cllr": ("minCllr", 3),
}
THRESHOLDS = {
    "eer_threshold": ("Threshold at EER", 4),
    "min_dcf_threshold": ("Threshold at minDCF", 4),
}
COLUMNS = MEASURES | THRESHOLDS


def better(measure: str) -> Better:
    return None if measure in THRESHOLDS else max if measure == "identification" else min


def require_among(valid: Collection[str], name: str, kind: str, option: str) -> None:
    if name not in valid:
        raise EmosvError(f"{option}: no {kind} is called '{name}'; {nearest(name, valid)}")


@dataclass(frozen=True)
class Presentation:
    """How tables show names and numbers. CSV files and results.json do not follow it."""

    columns: Sequence[str] = ()  # of the main table; none means all of MEASURES
    digits: int | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    baseline: str | None = None

    @classmethod
    def parse(
        cls,
        columns: Sequence[str] | None,
        digits: int | None,
        names: Sequence[str],
        baseline: str | None,
        systems: Collection[str],
        prefix: str = "--",
    ) -> Presentation:
        """Check the options, whose names start with `prefix`, against the systems on offer."""
        for column in columns or ():
            require_among(COLUMNS, column, "measure", f"{prefix}columns")
        if baseline:
            require_among(systems, baseline, "system", f"{prefix}baseline")
        shown = {}
        for entry in names:
            # A file's name may hold `=` too, as in `lr=0.1`.
            known = [system for system in systems if entry.startswith(f"{system}=")]
            system = max(known, key=len, default=entry.partition("=")[0])
            if not (text := " ".join(entry[len(system) + 1 :].split())):
                raise EmosvError(f"{prefix}names takes SYSTEM=NAME, not '{entry}'")
            require_among(systems, system.strip(), "system", f"{prefix}names")
            shown[system.strip()] = text
        everyone = [shown.get(system, system) for system in systems]
        if twice := [name for name in shown.values() if everyone.count(name) > 1]:
            raise EmosvError(f"{prefix}names: two systems would be shown as '{twice[0]}'")
        return cls(list(dict.fromkeys(columns or ())), digits, shown, baseline or None)

    @property
    def measures(self) -> Sequence[str]:
        return self.columns or list(MEASURES)

    def name(self, system: str) -> Name:
        return Name(system, self.shown(system))

    def shown(self, system: str) -> str:
        return self.names.get(system, system)

    def decimals(self, measure: str) -> int:
        """A threshold keeps its decimals, since rounding it would move the operating point."""
        if self.digits is None or measure in THRESHOLDS:
            return COLUMNS[measure][1]
        return self.digits


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def add_presentation_options(parser: argparse.ArgumentParser, baseline: str) -> None:
    """Add the settings under `report` as options. `baseline` is that option's help."""
    add = parser.add_argument
    add("--columns", type=comma_list, metavar="A,B", help=f"of these: {', '.join(COLUMNS)}")
    add("--digits", type=int, choices=range(7), metavar="N", help="decimals, from 0 to 6")
    add(
        "--names",
        type=lambda text: re.split(r",\s*(?=[^,=]+=)", text),  # A display name may hold a comma.
        action="extend",
        default=[],
        metavar="SYSTEM=NAME,...",
        help="the names to show systems by",
    )
    add("--baseline", metavar="NAME", help=baseline)
