"""The report's figures: each of the papers' that the corpus's labels allow, with its caption."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from emosv.errors import EmosvError
from emosv.evaluation import breakdowns, formants, metrics, plots
from emosv.evaluation.experiment import Experiment
from emosv.evaluation.results import Results
from emosv.io.archives import read_vectors
from emosv.io.audio import open_audio
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import ATTRIBUTES, NEUTRAL
from emosv.io.tables import read_numbers
from emosv.types import Array

ATTRIBUTE_EDGES = np.arange(1, 7.1, 0.5)
DURATION_BINS = 10
TRIANGLE_SPEAKERS, TRIANGLE_CLIPS, TRIANGLE_CLIP_S = 4, 15, 10
COUNTS = " Numbers count utterances; a grey bar rests on fewer than ten."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exhibit:
    name: str
    caption: str
    figure: Figure | None  # None: the caption says why it cannot be drawn


def _triangle(utterances: Sequence[Utterance]) -> Array | None:
    points = [np.zeros((0, 2))]
    for utterance in utterances[:TRIANGLE_CLIPS]:
        with open_audio(utterance.audio) as recording:
            start, end = recording.span(*utterance.span)
            signal = recording.read(formants.RATE, start, min(end, start + TRIANGLE_CLIP_S))
        points.append(formants.formants(np.nan_to_num(signal, posinf=0, neginf=0)))
    return formants.triangle(np.vstack(points))


def _vowel_triangles(utterances: Sequence[Utterance], emotions: list[str]) -> Exhibit:
    emotion = next((name for name in ("panic", "fear") if name in emotions), emotions[0])
    drawn: dict[str, dict[str, Array]] = {}
    try:
        for speaker, own in by_speaker(utterances).items():
            takes = {name: [u for u in own if u.emotion == name] for name in (NEUTRAL, emotion)}
            if all(takes.values()) and len(drawn) < TRIANGLE_SPEAKERS:
                corners = {name: _triangle(clips) for name, clips in takes.items()}
                if len(found := {k: c for k, c in corners.items() if c is not None}) == 2:
                    drawn[speaker] = found
    except EmosvError as error:
        log.warning("no vowel triangles: %s", error)
    caption = (
        f"Chen and Yang, Fig. 1: vowel triangles of the first speakers, neutral and in {emotion}. "
        "There are no phone labels, so the corners are taken from the distribution of formants: "
        "the most open, front and back tenth of the loud frames."
    )
    if not drawn:
        return Exhibit("vowel_triangles", "No vowel triangles: too little voiced speech.", None)
    return Exhibit("vowel_triangles", caption, plots.triangles(drawn))


def speaker_dependence(results: Results) -> Iterator[Exhibit]:
    experiment = results.experiment
    if not (emotions := [name for name in results.emotions if name != NEUTRAL]):
        yield Exhibit("shifts", "The test utterances have no emotion labels.", None)
        return
    # Tests alone hold the same texts in every emotion; enrolment helps out if few are neutral.
    tests = experiment.parts["test"]
    calm = Counter(u.speaker for u in tests if u.emotion == NEUTRAL)
    parts = ["test"] if sum(count >= 2 for count in calm.values()) >= 3 else ["test", "enroll"]
    utterances = [utterance for part in parts for utterance in experiment.parts[part]]
    vectors: dict[str, Array] = {}
    for part in parts:
        vectors |= read_vectors(experiment.folder / "ivectors" / part / "ivector.scp")
    shifts = {e: s for e in emotions if (s := breakdowns.emotional_shifts(utterances, vectors, e))}
    if shifts:
        caption = (
            "Each tested speaker's shift from their neutral mean i-vector (dots), and the common "
            "shift (diamond). The percentage is the share of the shifts' mean square that is "
            "specific to the speaker, with sampling noise removed by splitting the takes in two."
        )
        yield Exhibit("shifts", caption, plots.shifts(shifts))
    yield _vowel_triangles(utterances, emotions)


def _attribute_map(name: str, title: str, experiment: Experiment, errors: Array) -> Exhibit:
    grid = breakdowns.arousal_valence_map(experiment.attributes, errors)
    if np.isnan(grid).all():
        return Exhibit(
            name, f"{title}: no window of arousal and valence holds ten utterances.", None
        )
    caption = f"{title}: error in a 0.5 by 0.5 window, where it holds ten utterances or more."
    return Exhibit(name, caption, plots.arousal_valence(grid, _derived(experiment)))


def _derived(experiment: Experiment) -> str:
    return " (derived)" * experiment.about.derived_attributes


def _by_speaker(name: str, title: str, experiment: Experiment, errors: Array) -> Exhibit:
    means = breakdowns.group_means([test.speaker for test in experiment.trials.tests], errors)
    return Exhibit(name, f"{title}: error by speaker.", plots.errors_by_name(means, "Speaker"))


def _fixed_length(rerun: Experiment, seconds: float) -> Exhibit:
    scores = rerun.scores(rerun.headline)
    errors = 100 * metrics.per_test(rerun.trials, scores)[1]
    counts = ", ".join(f"{n} by criterion {c}" for c, n in rerun.enrolment_criteria.items())
    title = (
        f"Fig. 5, retrained and tested on {seconds:g} s segments (enrolled: {counts}; tested: "
        f"{len(errors)}; pooled EER {100 * metrics.eer(scores, rerun.trials.is_target):.2f}%)"
    )
    draw = _by_speaker if np.isnan(rerun.attributes[:, :2]).all(0).any() else _attribute_map
    return draw("fig5_fixed_length", title, rerun, errors)


def error_analysis(results: Results, rerun_seconds: float) -> Iterator[Exhibit]:
    experiment, errors = results.experiment, results.headline.utterance_eer
    tests = experiment.trials.tests
    amounts: Counter[str] = Counter()
    if (whole := experiment.folder / "data/spk2dur").exists():
        amounts.update(read_numbers(whole))
    else:
        for part, utterances in experiment.parts.items():
            for utterance in utterances:
                amounts[utterance.speaker] += experiment.seconds[part].get(utterance.id, 0)  # type: ignore[assignment]
    figure = plots.speech_amounts(np.array(list(amounts.values())))
    yield Exhibit("fig1_speech_amounts", "Fig. 1: speakers by amount of speech.", figure)
    if np.isnan(errors).all():
        yield Exhibit("errors", "No test utterance has both a target and an impostor trial.", None)
        return

    panels = {
        name.title() + _derived(experiment): breakdowns.binned(values, errors, ATTRIBUTE_EDGES)
        for name, values in zip(ATTRIBUTES, experiment.attributes.T, strict=True)
        if not np.isnan(values).all()
    }
    if panels:
        caption = "Fig. 2: error by attribute." + COUNTS
        yield Exhibit("fig2_attributes", caption, plots.errors_by_value(panels))
        yield _attribute_map("fig3_arousal_valence", "Fig. 3", experiment, errors)
    else:
        yield Exhibit("fig2_attributes", "Figs. 2 and 3 need attribute values (utt2avd).", None)
    if results.emotions:
        means = breakdowns.group_means([test.emotion for test in tests], errors)
        yield Exhibit("emotions", "Error by emotion label.", plots.errors_by_name(means, "Emotion"))

    seconds = np.array([experiment.seconds["test"].get(test.id, np.nan) for test in tests])
    figure = plots.errors_by_value(
        {"Duration (s)": breakdowns.binned(seconds, errors, DURATION_BINS)}
    )
    yield Exhibit("fig4_duration", "Fig. 4: error by duration." + COUNTS, figure)
    if rerun_seconds:
        yield _fixed_length(Experiment(experiment.folder / "fixed_length"), rerun_seconds)
    yield _by_speaker("fig6_speakers", "Fig. 6", experiment, errors)


def detection(results: Results) -> Iterator[Exhibit]:
    curves = {name: summary.det for name, summary in results.summaries.items()}
    yield Exhibit("det", "DET curves over all trials (Chen and Yang, Fig. 3).", plots.det(curves))
    if results.share_kept:
        caption = "EER of final as the recordings that it judges least reliable are set aside."
        yield Exhibit("reliability", caption, plots.share_kept(results.share_kept))
