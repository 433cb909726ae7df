"""Adapt a packed model to your own labelled recordings, of five speakers or more.

CORPUS is a CSV file as for `run.sh --corpus table`, or a folder with a folder for each speaker.
Bad files are skipped and listed. People who are enrolled with the old model stay enrolled.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from emosv.cli.arguments import add_channel, add_model, path
from emosv.cli.inputs import extract_entries, require_few_skipped
from emosv.corpus_folders import read_speaker_folders
from emosv.corpus_table import add_table_options, read_corpus_table, tables_in
from emosv.errors import EmosvError
from emosv.evaluation import metrics
from emosv.io.data import Utterance
from emosv.io.labels import emotion_name
from emosv.model import Model, progress
from emosv.packed import pack_adapted, require_new_folder
from emosv.protocols import neutral_takes
from emosv.systems import Recordings
from emosv.systems.adaptation import SESSION, adapt, corpus_of, has_sessions, require_speakers
from emosv.systems.adapted_ensemble import Corpus
from emosv.systems.guard import WARNINGS
from emosv.systems.guard_training import ENROLMENT_SIZE
from emosv.threads import one_blas_thread
from emosv.types import Array

ONE_SESSION = (
    "No sessions are labelled, so a trial's two sides may share one, and true claims from another "
    f"day or microphone may fare worse than this. A column `{SESSION}` labels them."
)
GUARDED = (
    "The figures leave out the model's guard against shared channels, which lowers the llr of "
    "{:.0%} of true claims here. For speech in such a channel, train a model anew."
)
RARELY = 0.05


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    parser.add_argument("--out", type=path, required=True, metavar="DIR", help="a new folder")
    add_table_options(parser)
    parser.add_argument("corpus", type=path, metavar="CORPUS")


def _with_session(utterance: Utterance, corpus: Path) -> Utterance:
    """Folders within a speaker's own are sessions, unless they name emotions."""
    inside = Path(utterance.audio).relative_to(corpus).parts[1:-1]
    if inside and emotion_name(inside[0]) != utterance.emotion:
        return replace(utterance, labels={SESSION: inside[0]})
    return utterance


def _utterances(arguments: Namespace) -> list[Utterance]:
    corpus = arguments.corpus.absolute()
    if not corpus.exists():
        raise EmosvError(f"there is no {corpus}")
    if corpus.is_dir() and not (tables_in(corpus) or arguments.columns or arguments.audio_root):
        return [_with_session(utterance, corpus) for utterance in read_speaker_folders(corpus)]
    table = read_corpus_table(corpus, arguments.columns, arguments.audio_root)
    if not table.split:
        return table.utterances
    print("Only the rows whose split is `train` are used, so that the others can still be tested.")
    return [utterance for utterance in table.utterances if table.split[utterance.id] == "train"]


def _figures(llrs: Array, is_target: Array, threshold: float) -> dict[str, str]:
    accepted = llrs > threshold
    return {
        "EER (%)": f"{100 * metrics.eer(llrs, is_target):.1f}",
        "Cllr": f"{metrics.cllr(llrs, is_target):.2f}",
        "minCllr": f"{metrics.min_cllr(*metrics.bin_counts(llrs, is_target)):.2f}",
        "true claims rejected (%)": f"{100 * np.mean(~accepted[is_target]):.1f}",
        "impostors accepted (%)": f"{100 * np.mean(accepted[~is_target]):.1f}",
    }


def _guarded_share(model: Model, corpus: Corpus) -> float:
    """Of each speaker's other recordings, tested against the first few that they may enrol on."""
    if not model.packed.parameters.guard:
        return 0.0
    lowered = []
    for speaker in map(corpus.of_speakers, corpus.speakers):
        rows = np.arange(len(speaker.recordings))
        if len(enrolled := rows[speaker.labels.neutral][: min(ENROLMENT_SIZE, len(rows) - 1)]):
            models = model.enroll([speaker.recordings[enrolled]])
            parts = model.compare(models, speaker.recordings[np.setdiff1d(rows, enrolled)]).parts
            lowered.append(np.any([parts[f"{sign}_guard"] for sign in WARNINGS], 0).mean())
    return float(np.mean(lowered))


def run(arguments: Namespace) -> None:
    require_new_folder(arguments.out)
    listed = _utterances(arguments)
    require_speakers(len({utterance.speaker for utterance in listed}))
    neutral_takes(listed)
    model = Model(arguments.model, plugins=arguments.plugin)
    vectors = extract_entries(model, listed, arguments.channel)
    require_few_skipped(len(vectors), len(listed))

    utterances = [u for u in listed if u in vectors]
    require_speakers(len({utterance.speaker for utterance in utterances}))
    corpus = corpus_of(utterances, Recordings.joined([vectors[u] for u in utterances]))
    old, size = model.packed, f"{len(utterances):,} recordings of {len(corpus.speakers)} speakers"
    threshold = old.manifest.decision.threshold
    with one_blas_thread:
        result = adapt(old.parameters.final, corpus, threshold, partial(progress, title="folds"))
    trained_on = f"{old.manifest.trained_on}; calibrated on {size}"
    pack_adapted(arguments.out, old, result.final, trained_on)

    before, after = (
        _figures(s, result.is_target, threshold) for s in (result.before, result.after)
    )
    print(f"{arguments.out} is calibrated on {size}.\n")
    print(f"{'cross-validated':26}{'before':>7}{'after':>7}")
    print("".join(f"{name:26}{before[name]:>7}{after[name]:>7}\n" for name in before))
    if not has_sessions(utterances):
        print(ONE_SESSION)
    if (guarded := _guarded_share(model.with_final(result.final), corpus)) > RARELY:
        print(GUARDED.format(guarded))
