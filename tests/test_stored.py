"""Models and speakers files of each released format give the answers that they gave in 0.5.0.

Never remake tests/data/version*: the files stand for what users have stored. Each was made by the
release that wrote its format, on synthetic voices, and 0.5.0's code gave each answers.json.
"""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
from helpers import ROOT, vowel_glide
from stored_audio import RATE, take

from emosv import Model, Recognizer

STORED = ROOT / "tests/data"
CHANNELS = [
    (),
    ("noise",),
    ("phone",),
    ("noise", "phone"),
    ("microphone",),
    ("microphone", "noise"),
    ("room",),
    ("notch",),
]
IN_A_CHANNEL = {"noisy_test", "noisy_enrolment", "narrowband", "noisy_narrowband"}
OF_FORMAT_5 = {"out_of_domain", "noisy_out_of_domain", *IN_A_CHANNEL}
ALL_SIGNS = {"lost_band", "shared_room", "shared_noise"}
# The model, the folder of its speakers file, and the gates and signs of the guard that must open.
CASES = [
    ("version4", "version4", {"out_of_domain"}, {"lost_band"}),
    ("version4_encoder", "version4_encoder", {"out_of_domain"}, {"lost_band"}),
    # Only this model has the rank and the cepstra that the other two signs need.
    ("version4_guard", "version4_guard", {"out_of_domain"}, ALL_SIGNS),
    ("version5", "version5", OF_FORMAT_5, {"shared_noise"}),
    ("version5_encoder", "version5_encoder", OF_FORMAT_5 | {"long_speech"}, {"shared_noise"}),
    ("version5_calibrated", "version5_calibrated", OF_FORMAT_5 | {"adapted"}, {"shared_noise"}),
    ("version5_calibrated", "version5", OF_FORMAT_5 | {"adapted"}, {"shared_noise"}),
]


def name_of(voice, channels):
    return " ".join([f"voice{voice}", *channels])


def enrol_in_channels(recognizer):
    for channels in CHANNELS:
        takes = [take(1, number, *channels) for number in range(3)]
        recognizer.enroll(name_of(1, channels), takes, sample_rate=RATE)


def answers_of(recognizer):
    """Each answer by the name of its trial. Format 4's speakers files lack these speakers."""
    if "voice1" not in recognizer.speakers():
        enrol_in_channels(recognizer)
    recognizer.enroll("voice2", take(2, 0), sample_rate=RATE)
    tests = {name_of(1, channels): take(1, 3, *channels) for channels in CHANNELS} | {
        "voice1 aroused": take(1, 4, arousal=2),
        "voice1 subdued and short": take(1, 5, syllables=5, arousal=-1.2),
        "voice1 microphone and long": take(1, 6, "microphone", syllables=16),
        "voice1 notch and long": take(1, 6, "notch", syllables=30),
        "voice2": take(2, 3),
        "voice2 noise phone": take(2, 4, "noise", "phone"),
    }
    answers = {}
    for name in sorted(name for name in recognizer.speakers() if name.startswith("voice")):
        for test, audio in tests.items():
            answers[f"verify {name}: {test}"] = recognizer.verify(name, audio, RATE)
    for test, audio in tests.items():
        answers[f"identify: {test}"] = recognizer.identify(audio, RATE)
    for voice in (1, 2):
        recognizer.enroll(f"voice{voice}", take(voice, 7), sample_rate=RATE)
        for test in ("voice1 aroused", "voice1 noise", "voice2"):
            answer = recognizer.verify(f"voice{voice}", tests[test], RATE)
            answers[f"added to voice{voice}: {test}"] = answer
    return {
        trial: [a.speaker, a.llr, a.reliability, a.emotion, a.emotion_probability, bool(a.warning)]
        for trial, a in answers.items()
    }


def record_parts(monkeypatch):
    """Return a mapping that gathers the values of each gate, and of each sign of the guard."""
    parts, compare = defaultdict(list), Model.compare

    def recording(*arguments):
        scores = compare(*arguments)
        for name, values in scores.parts.items():
            parts[name].extend(np.ravel(values))
        return scores

    monkeypatch.setattr(Model, "compare", recording)
    return parts


@pytest.mark.parametrize(
    ("model", "speakers", "gates", "signs"), CASES, ids=[f"{c[0]} for {c[1]}" for c in CASES]
)
def test_stored_models_answer_as_they_did(model, speakers, gates, signs, tmp_path, monkeypatch):
    parts = record_parts(monkeypatch)
    file = shutil.copy(STORED / speakers / "speakers.db", tmp_path)
    answers = answers_of(Recognizer(STORED / model / "model", file))
    pinned = json.loads((STORED / model / "answers.json").read_text())
    assert answers.keys() == pinned.keys()
    for trial, answer in answers.items():
        expected = [pytest.approx(v, abs=0.005) if type(v) is float else v for v in pinned[trial]]
        assert answer == expected, trial

    assert {name.removesuffix("_gate") for name in parts if name.endswith("_gate")} == gates
    for part in [f"{gate}_gate" for gate in gates] + [f"{sign}_guard" for sign in signs]:
        assert (min(parts[part]), max(parts[part])) == (0, 1), part


@pytest.mark.parametrize("stored", sorted(STORED.glob("version4*")), ids=lambda path: path.name)
def test_stored_files_open_whole_and_score_as_they_did(tmp_path, stored):
    """These answers are release 0.4.0's."""
    recognizer = Recognizer(stored / "model", shutil.copy(stored / "speakers.db", tmp_path))
    expected = json.loads((stored / "expected.json").read_text())
    assert recognizer.speakers() == {"first": 2, "second": 1}
    for name in recognizer.speakers():
        answer = recognizer.verify(name, vowel_glide(3), 16000)
        assert answer.llr == pytest.approx(expected[name], abs=0.001)
        assert answer.reliability == pytest.approx(expected["reliability"], abs=0.001)
    recognizer.enroll("second", vowel_glide(4), sample_rate=16000)
    assert recognizer.verify("second", vowel_glide(3), 16000).llr == pytest.approx(
        expected["added"], abs=0.001
    )
