"""Each of the two papers' analysis figures that the labels allow, with its caption."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from emosv.errors import EmosvError
from emosv.evaluation import breakdowns, formants, metrics, plots
from emosv.evaluation.evaluation import Evaluation
from emosv.evaluation.figures import Exhibit
from emosv.evaluation.results import Results
from emosv.io.audio import open_audio
from emosv.io.data import Utterance, by_speaker
from emosv.io.labels import ATTRIBUTES, NEUTRAL
from emosv.types import Array

ATTRIBUTE_EDGES = np.arange(1, 7.1, 0.5)
DURATION_BINS = 10
TRIANGLE_SPEAKERS, TRIANGLE_CLIPS, TRIANGLE_CLIP_S = 4, 15, 10
COUNTS = " Numbers count utterances; a grey bar rests on fewer than ten."

log = logging.getLogger(__name__)


def _triangle(utterances: Sequence[Utterance]) -> Array | None:
    points = [np.zeros((0, 2))]
    for utterance in utterances[:TRIANGLE_CLIPS]:
        with open_audio(utterance.audio, utterance.channel) as recording:
            start, end = recording.span(*utterance.span)
            signal = recording.read(formants.RATE, start, min(end, start + TRIANGLE_CLIP_S))
        points.append(formants.formants(np.nan_to_num(signal, posinf=0, neginf=0)))
    return formants.triangle(np.vstack(points))


def _vowel_triangles(utterances: Sequence[Utterance], emotions: list[str]) -> Exhibit:
    emotion = next((name for name in ("panic", "fear") if name in emotions), emotions[0])
    drawn: dict[str, dict[str, Array]] = {}
    try:
        for speaker, spoken in by_speaker(utterances).items():
            takes = {name: [u for u in spoken if u.emotion == name] for name in (NEUTRAL, emotion)}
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
    trials, vectors = results.evaluation.trials, results.evaluation.vectors
    if not vectors or not (emotions := [name for name in results.emotions if name != NEUTRAL]):
        return
    # Tests alone hold the same texts in every emotion; enrolment helps out if few are neutral.
    utterances = trials.tests
    neutral = Counter(u.speaker for u in utterances if u.emotion == NEUTRAL)
    if sum(count >= 2 for count in neutral.values()) < 3:
        enrolled = (utterance for model in trials.models for utterance in model.utterances)
        utterances = list({u.id: u for u in (*utterances, *enrolled)}.values())
    shifts = {e: s for e in emotions if (s := breakdowns.emotional_shifts(utterances, vectors, e))}
    if shifts:
        caption = (
            "Each tested speaker's shift from their neutral mean vector (dots), and the common "
            "shift (diamond). The percentage is the share of the shifts' mean square that is "
            "specific to the speaker, with sampling noise removed by splitting the takes in two."
        ) + " These are the first fold's speakers." * bool(results.evaluation.folds)
        yield Exhibit("shifts", caption, plots.shifts(shifts))
    yield _vowel_triangles(utterances, emotions)


def _attributes(evaluation: Evaluation) -> Array:
    return np.array([test.attributes for test in evaluation.trials.tests])


def _derived(evaluation: Evaluation) -> str:
    return " (derived)" * evaluation.about.derived_attributes


def _attribute_map(name: str, title: str, evaluation: Evaluation, errors: Array) -> Exhibit:
    grid = breakdowns.arousal_valence_map(_attributes(evaluation), errors)
    if np.isnan(grid).all():
        return Exhibit(
            name, f"{title}: no window of arousal and valence holds ten utterances.", None
        )
    caption = f"{title}: error in a 0.5 by 0.5 window, where it holds ten utterances or more."
    return Exhibit(name, caption, plots.arousal_valence(grid, _derived(evaluation)))


def _by_speaker(name: str, title: str, evaluation: Evaluation, errors: Array) -> Exhibit:
    means = breakdowns.group_means([test.speaker for test in evaluation.trials.tests], errors)
    return Exhibit(name, f"{title}: error by speaker.", plots.errors_by_name(means, "Speaker"))


def _fixed_length(rerun: Evaluation) -> Exhibit:
    scores, seconds = rerun.scores[rerun.headline], max(rerun.seconds.values())
    errors = 100 * metrics.per_test(rerun.trials, scores)[1]
    counts = ", ".join(f"{n} by criterion {c}" for c, n in rerun.enrolment_criteria.items())
    title = (
        f"Fig. 5, retrained and tested on {seconds:g} s segments (enrolled: {counts}; tested: "
        f"{len(errors)}; pooled EER {100 * metrics.eer(scores, rerun.trials.is_target):.2f}%)"
    )
    draw = _by_speaker if np.isnan(_attributes(rerun)[:, :2]).all(0).any() else _attribute_map
    return draw("fig5_fixed_length", title, rerun, errors)


def error_analysis(results: Results) -> Iterator[Exhibit]:
    evaluation, errors = results.evaluation, results.utterance_eer
    if amounts := evaluation.speaker_seconds:
        figure = plots.speech_amounts(np.array(list(amounts.values())))
        yield Exhibit("fig1_speech_amounts", "Fig. 1: speakers by amount of speech.", figure)
    if np.isnan(errors).all():
        yield Exhibit("errors", "No test utterance has both a target and a nontarget trial.", None)
        return

    panels = {
        name.title() + _derived(evaluation): breakdowns.binned(values, errors, ATTRIBUTE_EDGES)
        for name, values in zip(ATTRIBUTES, _attributes(evaluation).T, strict=True)
        if not np.isnan(values).all()
    }
    if panels:
        caption = "Fig. 2: error by attribute." + COUNTS
        yield Exhibit("fig2_attributes", caption, plots.errors_by_value(panels))
        yield _attribute_map("fig3_arousal_valence", "Fig. 3", evaluation, errors)
    else:
        yield Exhibit("fig2_attributes", "Figs. 2 and 3 need attribute values (utt2avd).", None)

    if evaluation.seconds:
        seconds = [evaluation.seconds.get(test.id, np.nan) for test in evaluation.trials.tests]
        bins = breakdowns.binned(np.array(seconds), errors, DURATION_BINS)
        figure = plots.errors_by_value({"Duration (s)": bins})
        yield Exhibit("fig4_duration", "Fig. 4: error by duration." + COUNTS, figure)
    else:
        yield Exhibit("fig4_duration", "Fig. 4 needs durations (utt2dur).", None)
    if evaluation.fixed_length:
        yield _fixed_length(evaluation.fixed_length)
    yield _by_speaker("fig6_speakers", "Fig. 6", evaluation, errors)
