"""Make a packed model of an encoder, or adapt a packed model, on five labelled speakers or more.

A CORPUS is a folder with a folder for each speaker, a CSV file, or a data folder. Bad files are
skipped and listed. People who are enrolled with a packed model stay enrolled.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

import numpy as np

from emosv.cli.arguments import add_channel, add_model, path
from emosv.cli.inputs import require_few_skipped
from emosv.corpus.joining import keep_apart
from emosv.corpus.named import SESSION, read_corpus
from emosv.corpus.table import add_table_options
from emosv.deploy import calibration
from emosv.deploy.extraction import Take
from emosv.deploy.model import Model, progress
from emosv.errors import EmosvError
from emosv.evaluation import metrics
from emosv.final.held_out import CLEAN, SHARED, HeldOut
from emosv.formats.packed import pack, pack_adapted, require_new_folder
from emosv.formats.schema import Parameters
from emosv.io.data import Utterance
from emosv.protocols import neutral_takes
from emosv.threads import one_blas_thread
from emosv.types import Array

LEAST_SPEAKERS, LEAST_TARGETS = 5, 30
ONE_SESSION = (
    "No sessions are labelled, so a trial's two sides may share one, and the miss rate on another "
    f"day or microphone may be higher than this. A column `{SESSION}` labels them."
)
TOO_FEW_TRIALS = (
    "there are too few trials to calibrate on. Give each speaker a neutral recording to enrol on "
    "and several others, of other texts or sessions"
)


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
        try:
            neutral_takes(corpus.for_training)
        except EmosvError as cause:
            raise EmosvError(f"{corpus.name}: {cause}") from None
    parts = keep_apart((corpus.path, corpus.for_training) for corpus in corpora)
    return [[utterance.on_channel(arguments.channel) for utterance in part] for part in parts]


def _figures(llrs: Array, is_target: Array, threshold: float) -> dict[str, str]:
    accepted = llrs > threshold
    return {
        "EER (%)": f"{100 * metrics.eer(llrs, is_target):.1f}",
        "Cllr": f"{metrics.cllr(llrs, is_target):.2f}",
        "minCllr": f"{metrics.min_cllr(*metrics.bin_counts(llrs, is_target)):.2f}",
        "miss rate (%)": f"{100 * np.mean(~accepted[is_target]):.1f}",
        "false-alarm rate (%)": f"{100 * np.mean(accepted[~is_target]):.1f}",
    }


def _print_figures(trials: HeldOut, llrs: Array, threshold: float) -> None:
    conditions = (trials.labels["condition"] == condition for condition in (CLEAN, SHARED))
    clean, shared = (_figures(llrs[rows], trials.is_target[rows], threshold) for rows in conditions)
    rows = [
        ("on the fitted trials", "clean", "channels"),
        *((n, clean[n], shared[n]) for n in clean),
    ]
    print("".join(f"{name:26}{first:>9}{second:>9}\n" for name, first, second in rows))


def _require_speakers(utterances: Iterable[Utterance]) -> None:
    if (count := len({utterance.speaker for utterance in utterances})) < LEAST_SPEAKERS:
        raise EmosvError(f"calibration needs {LEAST_SPEAKERS} speakers or more, and has {count}")


def run(arguments: Namespace) -> None:
    require_new_folder(arguments.out)
    corpora = _read_corpora(arguments)
    listed = {utterance.id: utterance for corpus in corpora for utterance in corpus}
    _require_speakers(listed.values())
    model = Model(arguments.model, plugins=arguments.plugin, cache=True)
    config = calibration.config_for(model)
    made = calibration.extract_clips(model, listed, calibration.plan_clips(corpora, config), config)
    takes = {clip: take for clip, take in made.items() if isinstance(take, Take)}
    # A simulated channel may drown a recording, which is no fault of the corpus.
    errors = [error for clip, error in made.items() if not clip.channel and clip not in takes]
    for error in errors:
        print(f"skipped: {error}", file=sys.stderr)
    clean = [listed[clip.utterance] for clip in takes if not clip.channel]
    require_few_skipped(len(clean), len(clean) + len(errors))
    _require_speakers(clean)

    training = calibration.training_for(model, calibration.training_sets(listed, takes), config)
    with one_blas_thread:
        folds = progress(range(len(training.folds)), "folds")
        blocks = [block for fold in folds for block in training.hold_out(fold)]
        if (
            sum(block.is_target[block.labels["is_original"]].sum() for block in blocks)
            < LEAST_TARGETS
        ):
            raise EmosvError(TOO_FEW_TRIALS)
        final = training.final(blocks)

    old, used = model.packed, {listed[clip.utterance] for clip in takes}
    size = f"{len(used):,} recordings of {len({u.speaker for u in used})} speakers"
    if model.gives_llrs:
        pack_adapted(arguments.out, old, final, f"{old.manifest.trained_on}; calibrated on {size}")
    else:
        parameters = Parameters(old.parameters.streams, final)
        pack(arguments.out, parameters, config.features, config.decision, size)
    print(f"{arguments.out} is calibrated on {size}.\n")
    trials = HeldOut.joined(blocks)
    _print_figures(trials, final.calibration(trials.inputs), config.decision.threshold)
    if not calibration.has_sessions(list(listed.values())):
        print(ONE_SESSION)
