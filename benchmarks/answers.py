#!/usr/bin/env python3
"""Whether a model's answers hold: on the enrolment's own recordings, and in their reliability.

Each test of a corpus meets its own speaker and the next one. Prints a Markdown table.
"""

import numpy as np
from common import path

from emosv import Model, commands
from emosv.benchmark.conditions import all_conditions
from emosv.benchmark.protocol import read_protocol
from emosv.benchmark.scoring import Extraction, extract_condition
from emosv.corpus.named import read_corpus
from emosv.deploy.answers import answer_of
from emosv.deploy.extraction import Take
from emosv.evaluation.tables import Cell, Table
from emosv.systems import Recordings

HEADER = [
    *("corpus", "speakers", "accepted on their one recording", "on one of three"),
    *("answers with a reliability (%)", "reliability", "right decisions"),
    *("with an emotion (%)", "its probability", "right emotions"),
]


def mean(values: list[float] | list[bool]) -> float:
    return float(np.mean(values)) if values else np.nan


def measure(model: Model, made: Extraction) -> list[Cell]:
    threshold, enrolled = model.packed.manifest.decision.threshold, dict[str, Recordings]()
    for enrolment in made.trials.models:
        takes = (made.enroll[u.id] for u in enrolment.utterances)
        if clear := [take for take in takes if isinstance(take, Take) and not take.refusal]:
            enrolled[enrolment.speaker] = Recordings.joined(clear)
    row: list[Cell] = [len(enrolled)]
    for size in (1, 3):
        llrs = (model.score_matrix([each[:size]], each[:1]).item() for each in enrolled.values())
        row.append(sum(llr > threshold for llr in llrs))

    names, models = list(enrolled), model.enroll(list(enrolled.values()))
    decisions, emotions, count = [], [], 0
    for test in made.trials.tests:
        if test.speaker in enrolled and isinstance(take := made.tests[test.id], Take):
            rows = (names.index(test.speaker) + np.arange(2)) % len(names)
            scores, count = model.compare(models[rows], take), count + 2
            for claim, expected in enumerate(("accept", "reject")):
                answer = answer_of(model, scores, (claim, 0), None, threshold)
                if answer.reliability is not None:
                    decisions.append((answer.reliability, answer.decision == expected))
                if answer.emotion != "unknown":
                    emotions.append(
                        (answer.emotion_probability or 0, answer.emotion == test.emotion)
                    )
    for pairs in (decisions, emotions):
        row += [100 * len(pairs) / count, mean([p for p, _ in pairs]), mean([r for _, r in pairs])]
    return row


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("model_dir", type=path)
    parser.add_argument("corpora", type=path, nargs="+", metavar="corpus")
    arguments = parser.parse()
    model, clean, rows = Model(arguments.model_dir, cache=True), all_conditions()[0], []
    for corpus in map(read_corpus, arguments.corpora):
        trials = read_protocol(corpus, all_speakers=False, channel=None).trials
        made = extract_condition({"": model}, None, trials, clean, corpus.name)[""]
        rows.append([corpus.name, *measure(model, made)])
    print(Table("", "", HEADER, rows, [0, 0, 0, 0, 1, 2, 2, 1, 2, 2]).markdown())


if __name__ == "__main__":
    commands.run(main)
