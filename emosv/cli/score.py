"""Score pairs of recordings. Bad files are skipped and listed, and their trials are rejected.

A line of TRIALS is `a b`, Kaldi's `a b target` or VoxCeleb's `1 a b`. The first is the enrolment.
A line of SCORES is `a b llr`. SCORES is a new file, an earlier score file, a pipe, or `-`.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

import numpy as np

from emosv.cli.arguments import add_channel, add_model, path
from emosv.cli.inputs import Entry, entries_of_names, extract_entries, require_few_skipped
from emosv.cli.outputs import announce, output_file
from emosv.deploy.extraction import Take
from emosv.deploy.model import Model
from emosv.io.pairs import Pairs, is_score_file, read_pairs, write_scores
from emosv.io.trials import REJECTED
from emosv.models.trials import TrialIndex
from emosv.systems import Recordings
from emosv.types import Array


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    add = parser.add_argument
    add("--audio-root", type=path, metavar="DIR", help="where the names start, or a data folder")
    add("trials", type=path, metavar="TRIALS")
    add("scores", type=path, metavar="SCORES")


def _score(
    model: Model, pairs: Pairs, entries: Mapping[str, Entry], usable: Mapping[Entry, Take]
) -> tuple[Array, list[Array]]:
    """Return each trial's llr, and whether each enrolment and each test could be used."""
    recordings, position = list(usable.values()), {entry: n for n, entry in enumerate(usable)}
    enrolments, tests = (
        np.array([position.get(entries[name], -1) for name in names])
        for names in (pairs.model_ids, pairs.test_ids)
    )
    for number in np.unique(enrolments[enrolments >= 0]).tolist():
        if refusal := recordings[number].refusal:
            print(f"skipped: {refusal}", file=sys.stderr)
            enrolments[enrolments == number] = -1
    enrolment, test = enrolments[pairs.model], tests[pairs.test]
    scored, llrs = (enrolment >= 0) & (test >= 0), np.full(len(test), REJECTED, np.float32)
    trials = TrialIndex(enrolment[scored], test[scored])
    llrs[scored] = model.score_list(recordings, Recordings.joined(recordings), trials)
    return llrs, [enrolments >= 0, tests >= 0]


def run(arguments: Namespace) -> None:
    with output_file(arguments.scores, "a score file", is_score_file) as out:
        pairs = read_pairs(arguments.trials)
        entries = entries_of_names([*pairs.model_ids, *pairs.test_ids], arguments.audio_root)
        model = Model(arguments.model, plugins=arguments.plugin, cache=True)
        usable = extract_entries(model, entries.values(), arguments.channel)
        llrs, sides = _score(model, pairs, entries, usable)
        write_scores(out, pairs, llrs)
    announce(arguments.scores, f"{len(llrs):,} score(s), of {len(usable):,} recording(s)")
    # A list may have few enrolments, whose loss would not show among all of its recordings.
    for is_usable in sides:
        require_few_skipped(is_usable.sum(), len(is_usable))
