"""The report and the analysis behind it, on the demo corpus and in a real browser."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, call, recipe, script, stages_run
from matplotlib.image import imread

from emosv.evaluation import breakdowns, metrics
from emosv.io.data import PARTS, read_data, write_data
from emosv.pipeline.experiment import Experiment

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FIGURES = {
    *("det", "shifts", "vowel_triangles", "emotions", "fig1_speech_amounts", "fig2_attributes"),
    *("fig3_arousal_valence", "fig4_duration", "fig6_speakers"),
    *("det_emotions", "scores", "bayes_error", "eer_matrix"),
}
# Added to a copy of the page: the share of each figure's pixels that hold ink.
PROBE = """<script>onload = () => {
  const ink = {};
  for (const image of document.images) {
    const canvas = Object.assign(document.createElement("canvas"), {width: 300, height: 200});
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0, 300, 200);
    const pixels = context.getImageData(0, 0, 300, 200).data;
    let dark = 0;
    for (let i = 0; i < pixels.length; i += 4) dark += pixels[i] < 200 && pixels[i + 3] > 0;
    ink[image.parentElement.id] = dark / 60000;
  }
  const boxes = [document.documentElement, document.querySelector(".table")];
  const wide = boxes.some(box => box.scrollWidth > box.clientWidth);
  const fetched = performance.getEntriesByType("resource").length;
  document.title = "@@" + JSON.stringify({ink, wide, fetched}) + "@@";
}</script>"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    work = tmp_path_factory.mktemp("demo")
    script("local/prepare_demo.py", "--obtain", work / "corpus")
    output = call(
        ROOT / "run.sh",
        "--corpus-dir",
        work / "corpus",
        "--data",
        work / "data",
        "--exp",
        work / "exp",
    )
    assert "EER on demo (synthetic)" in output
    return Experiment.at(work / "exp")


def test_the_analysis_recovers_the_dependence_on_arousal(demo):
    errors = metrics.per_test(demo.trials, demo.scores("plda"))[1]
    low, neutral, raised, high = breakdowns.binned(
        demo.attributes[:, 0], errors, np.array([1, 3, 4.75, 5.75, 7])
    ).means
    assert low > 1.5 * neutral and high > raised > 1.5 * neutral


def test_the_demo_tells_systems_apart(demo):
    systems = json.loads((demo.folder / "results.json").read_text())["systems"]
    assert 1 < systems["final"]["eer"] < systems["plda"]["eer"] < systems["cosine"]["eer"] - 2


@pytest.mark.skipif(not BROWSER, reason="no Chromium on PATH")
def test_a_browser_draws_every_figure_from_the_page_alone(demo, tmp_path):
    (page := tmp_path / "index.html").write_text(
        (demo.folder / "report/index.html").read_text() + PROBE
    )
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
    ]
    command = [
        BROWSER,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        *quiet,
        f"--user-data-dir={tmp_path}/profile",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [
        "--window-size=800,900",
        f"--screenshot={tmp_path}/top.png",
    ]
    dom = subprocess.run(
        [*command, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(dom.split("@@")[1])
    assert set(seen["ink"]) == FIGURES | {"reliability"} and min(seen["ink"].values()) > 0.01
    assert not seen["wide"] and seen["fetched"] == 0 and imread(tmp_path / "top.png").std() > 0.05


def test_parthasarathys_protocol_with_its_rerun(corpus, finished, tmp_path):
    settings = (
        "name=parthasarathy",
        "speaker_seconds=30",
        "enrolment_seconds=15",
        "rerun_seconds=2.5",
    )
    options = ["--set=systems=plda", *(f"--set=protocol.{setting}" for setting in settings)]
    assert "training hears the enrolment speech" in recipe(corpus, tmp_path, *options)
    whole, rerun = Experiment.at(tmp_path / "exp"), Experiment.at(tmp_path / "exp/fixed_length")
    assert [u.id for u in whole.parts["train"]] == [u.id for u in whole.parts["enroll"]]
    assert sum(whole.enrolment_criteria.values()) == len(whole.parts["enroll"])
    assert set(rerun.seconds["test"].values()) == {2.5} and list(rerun.enrolment_criteria) == [
        "2",
        "4",
    ]
    assert "Fig. 5" in (tmp_path / "exp/report/index.html").read_text()
    assert stages_run(recipe(corpus, tmp_path, *options).replace("  stage", "stage")) == []
    assert "cannot stand beside" in script(
        "utils/compare.py", finished / "exp", tmp_path / "exp", ok=False
    )


def test_ids_and_labels_stay_text(corpus_copy, tmp_path):
    emotions, speakers = (
        {"anger": "<b>", "fear": "=1+1", "sadness": "$\\x$"},
        {"s11": f"$(touch${{IFS}}{tmp_path}/ran)", "s12": "$^$"},
    )
    for part in PARTS:
        utterances = [
            replace(
                u,
                id=f"<i>{u.id}",
                emotion=emotions.get(u.emotion, u.emotion),
                speaker=speakers.get(u.speaker, u.speaker),
            )
            for u in read_data(corpus_copy / part)
        ]
        write_data(corpus_copy / part, utterances)
    recipe(
        corpus_copy,
        work := tmp_path / "$(touch ran) 'x'",
        "--set",
        "systems=plda,aasr",
        cwd=tmp_path,
    )
    page = (work / "exp/report/index.html").read_text()
    assert "&lt;b&gt;</th>" in page and "&lt;i&gt;s1" in page and "<i>" not in page
    assert "\n'=1+1," in (work / "exp/report/tables/table1.csv").read_text()
    assert not (tmp_path / "ran").exists() and not (ROOT / "ran").exists()
