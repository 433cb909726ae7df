"""Reading results.json, and testing a system of one experiment against one of another."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

from emosv.errors import EmosvError
from emosv.evaluation.bootstrap import Measure
from emosv.evaluation.significance import Compared, paired_test

Tree = dict[str, Any]


def read_results(path: Path) -> Tree:
    try:
        results = json.loads(path.read_bytes())
    except ValueError:
        results = None
    if not isinstance(results, dict) or not {"systems", "protocol", "folds"} <= results.keys():
        raise EmosvError(f"{path} was not written by this version of emosv; evaluate again")
    return results


def trials_digest(results: Tree) -> str | None:
    """Return the digest of the results' trials. A file from 0.5.0 has none."""
    return results["pairing"]["trials"] if "pairing" in results else None


def stored_eer_difference(*sides: tuple[Tree, str]) -> Compared | None:
    """Test one file's system against another's, unless their trials differ."""
    digests = {trials_digest(results) for results, _ in sides}
    if len(digests) > 1 or None in digests:
        return None
    draws = [np.frombuffer(base64.b64decode(r["pairing"]["eer"][name]), "<f4") for r, name in sides]
    # A shorter run of the bootstrap makes the first draws of a longer one.
    count = min(map(len, draws))
    system, baseline = (
        Measure(r["systems"][name]["eer"], drawn[:count].astype(float), r["pairing"]["speakers"])
        for (r, name), drawn in zip(sides, draws, strict=True)
    )
    return paired_test(system - baseline)
