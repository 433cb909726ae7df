"""Make a packed model of an encoder, or adapt a packed model, on five labelled speakers or more.

A CORPUS is a folder with a folder for each speaker, a CSV file, or a data folder. Bad files are
skipped and listed. People who are enrolled with a packed model stay enrolled.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np

from emosv.cli.arguments import add_channel, add_model, path
from emosv.cli.inputs import extract_entries, require_few_skipped
from emosv.corpus.joining import keep_apart
from emosv.corpus.named import SESSION, read_corpus
from emosv.corpus.table import add_table_options
from emosv.deploy.calibration import calibrate_encoder, draw_groups, embed_groups
from emosv.deploy.model import Model, progress
from emosv.errors import EmosvError
from emosv.evaluation import metrics
from emosv.formats.packed import pack, pack_adapted, require_new_folder
from emosv.formats.schema import Parameters
from emosv.io.data import Utterance
from emosv.protocols import neutral_takes
from emosv.systems import Recordings
from emosv.systems.adaptation import adapt, corpus_of, has_sessions, require_speakers
from emosv.systems.adapted_ensemble import Corpus
from emosv.systems.final import Final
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
    parser.add_argument("corpora", type=path, nargs="+", metavar="CORPUS")


def _read_corpora(arguments: Namespace) -> list[list[Utterance]]:
    corpora = [read_corpus(p, arguments.columns, arguments.audio_root) for p in arguments.corpora]
    for corpus in corpora:
        if corpus.split:
            print(
                f"{corpus.name}: only the part `train` is used, so the others can still be tested."
            )
        neutral_takes(corpus.for_training)
    parts = keep_apart((corpus.path, corpus.for_training) for corpus in corpora)
    return [[utterance.on_channel(arguments.channel) for utterance in part] for part in parts]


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


def _size(utterances: Collection[Utterance]) -> str:
    return f"{len(utterances):,} recordings of {len({u.speaker for u in utterances})} speakers"


def _print_figures(title: str, columns: dict[str, dict[str, str]]) -> None:
    rows = [[title, *columns]]
    rows += [[name, *(c[name] for c in columns.values())] for name in next(iter(columns.values()))]
    print("".join(f"{name:26}{first:>9}{second:>9}\n" for name, first, second in rows))


def _adapt_final(model: Model, final: Final, listed: list[Utterance], out: Path) -> None:
    vectors = extract_entries(model, listed, None)
    require_few_skipped(len(vectors), len(listed))
    utterances = [utterance for utterance in listed if utterance in vectors]
    require_speakers(len({utterance.speaker for utterance in utterances}))
    corpus = corpus_of(utterances, Recordings.joined([vectors[u] for u in utterances]))
    old, threshold = model.packed, model.packed.manifest.decision.threshold
    with one_blas_thread:
        result = adapt(final, corpus, threshold, partial(progress, title="folds"))
    trained_on = f"{old.manifest.trained_on}; calibrated on {_size(utterances)}"
    pack_adapted(out, old, result.final, trained_on)

    print(f"{out} is calibrated on {_size(utterances)}.\n")
    llrs = {"before": result.before, "after": result.after}
    figures = {name: _figures(each, result.is_target, threshold) for name, each in llrs.items()}
    _print_figures("cross-validated", figures)
    if (guarded := _guarded_share(model.with_final(result.final), corpus)) > RARELY:
        print(GUARDED.format(guarded))


def _calibrate_encoder(model: Model, corpora: list[list[Utterance]], out: Path) -> None:
    groups = [g for n, each in enumerate(corpora) for g in draw_groups(n, each, model.sample_rate)]
    if not groups:
        raise EmosvError("no corpus has four speakers with a neutral recording to enrol on")
    extracted = embed_groups(model, groups)
    # A simulated channel may drown a recording, which is no fault of the corpus.
    clean = {
        clip.utterance: made
        for group, results in zip(groups, extracted, strict=True)
        for clip, made in zip(group.clips, results, strict=True)
        if not group.channel
    }
    for error in (errors := [made for made in clean.values() if isinstance(made, EmosvError)]):
        print(f"skipped: {error}", file=sys.stderr)
    require_few_skipped(len(clean) - len(errors), len(clean))
    system, trials = calibrate_encoder(groups, extracted)
    old, size = model.packed, _size({clip.utterance for group in groups for clip in group.clips})
    if model.gives_llrs:
        pack_adapted(out, old, system, size)
    else:
        parameters = Parameters(old.parameters.streams, system)
        pack(out, parameters, old.manifest.features, old.manifest.decision, size)

    print(f"{out} is calibrated on {size}.\n")
    llrs, in_channel = system.calibration(trials.evidence), trials.of_test("kind")
    figures = {
        name: _figures(llrs[rows], trials.is_target[rows], old.manifest.decision.threshold)
        for name, rows in {"clean": ~in_channel, "channels": in_channel}.items()
    }
    _print_figures("on the fitted trials", figures)


def run(arguments: Namespace) -> None:
    require_new_folder(arguments.out)
    corpora = _read_corpora(arguments)
    listed = [utterance for corpus in corpora for utterance in corpus]
    require_speakers(len({utterance.speaker for utterance in listed}))
    model = Model(arguments.model, plugins=arguments.plugin, cache=True)
    if isinstance(final := model.packed.parameters.final, Final):
        _adapt_final(model, final, listed, arguments.out)
    else:
        _calibrate_encoder(model, corpora, arguments.out)
    if not has_sessions(listed):
        print(ONE_SESSION)
