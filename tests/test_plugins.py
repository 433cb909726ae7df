"""Streams and back ends of a researcher's own, and several encoders, from recipe to recognizer."""

import json
import sys

import pytest
from helpers import ROOT, call, recipe, scores, settings
from test_encoder import tiny_encoder

from emosv import EmosvError, Recognizer
from emosv.formats.packed import unpack
from emosv.io.data import read_data
from emosv.pipeline.choices import check
from emosv.registry import load_plugins
from emosv.streams import Stream

PLUGIN = ROOT / "tests/data/plugin.py"


def test_plugins_and_two_encoders_are_fused_and_packed_with_no_i_vectors(corpus, tmp_path):
    for name, scale in (("first", 1), ("second", 2)):
        (tmp_path / f"{name}.onnx").write_bytes(tiny_encoder(scale=scale))
    assignments = (
        *(f"encoder.{name}={tmp_path}/{name}.onnx" for name in ("first", "second")),
        *(f"plugins={PLUGIN}", "streams=quartiles,crest", "systems=distance,final"),
        *("final.subsystems=plda,quartiles.distance", "custom.distance.power=1"),
        "augment.speeds=[]",
    )
    recipe(corpus, tmp_path, "--nj", 2, *(word for each in assignments for word in ("--set", each)))
    exp = tmp_path / "exp"
    systems = json.loads((exp / "results.json").read_text())["systems"]
    assert list(systems) == ["quartiles_distance", "first_distance", "second_distance", "final"]
    assert not list(exp.glob("ivectors/*/*.scp"))

    opens = f"import emosv\ntry: emosv.Recognizer({str(exp / 'model')!r}, 's')\n"
    refusal = call(sys.executable, "-c", opens + "except emosv.EmosvError as error: print(error)")
    assert "the stream 'quartiles' of a plug-in that is not loaded" in refusal

    load_plugins([PLUGIN])
    final = unpack(exp / "model").parameters.final
    assert final.ensemble.subsystems["quartiles_distance"].back_end.power == 1
    # The calibration takes `crest`, which no subsystem scores, as a measure of either side.
    assert {"quartiles_distance", "second_plda", "enrolment_0", "test_0"} < {
        *final.calibration.names
    }
    recognizer, test = Recognizer(exp / "model", tmp_path / "s"), read_data(corpus / "test")[3]
    recognizer.enroll("s11", *(u.audio for u in read_data(corpus / "enroll")[:2]))
    expected = scores(tmp_path)["s11", test.id]
    assert recognizer.verify("s11", test.audio).llr == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [("custom.distance.powre=1", "did you mean 'power'"), ("custom.distance.power=x", "float")],
)
def test_a_plugins_settings_are_checked(assignment, message):
    with pytest.raises(EmosvError, match=message):
        check(settings(f"plugins={PLUGIN}", assignment))


def test_a_plugin_cannot_take_a_built_in_name():
    with pytest.raises(EmosvError, match="already"):

        class Moments(Stream, name="moments"):
            pass
