"""The examples of docs/development.md, as they are written, in a recipe from `emosv new`."""

import re
import shlex

import pytest
from helpers import ROOT, SMALL, call, emosv, scores, stages_run

from emosv.io.data import read_data
from emosv.io.tables import read_numbers


def test_a_new_stream_back_end_and_stage(corpus, tmp_path):
    page, mine = (ROOT / "docs/development.md").read_text(), tmp_path / "recipe"
    emosv("new", mine)
    files = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", page, re.DOTALL)
    for name, text in files:
        (mine / name).write_text(text)
    (line,) = re.findall(r"(?m)^stage 11 .*\n", page)
    (mine / "run.sh").write_text((mine / "run.sh").read_text() + line)
    (command,) = re.findall(r"(?m)^\./run\.sh (?:.*\\\n)*.*", page)
    small = (
        "--corpus",
        "kaldi",
        "--corpus-dir",
        corpus,
        "--config",
        SMALL,
        "--exp",
        tmp_path / "exp",
    )
    words = *shlex.split(command.replace("\\\n", "")), *small, "--set", "augment.speeds=[]"
    assert "quartiles_distance" in call(*words, cwd=mine)

    llrs = scores(tmp_path)
    impostors = [llr for (model, test), llr in llrs.items() if model == "s11" and "s11" not in test]
    counts = read_numbers(tmp_path / "exp/false_alarms/spk2count")
    assert len(counts) == 6 and counts["s11"] == sum(llr > 2.9444 for llr in impostors)
    assert (tmp_path / "exp/scores/final/parts/quartiles_distance").exists()

    plugins = [word for name, _ in files[:2] for word in ("--plugin", mine / name)]
    options = "--model", tmp_path / "exp/model", "--speakers", tmp_path / "speakers", *plugins
    emosv("enroll", *options, "s11", *(u.audio for u in read_data(corpus / "enroll")[:2]))
    best = max(read_data(corpus / "test"), key=lambda test: llrs["s11", test.id])
    printed = re.search(r"llr.?:? *(-?[\d.]+)", emosv("verify", *options, "s11", best.audio))
    assert float(printed[1]) == pytest.approx(llrs["s11", best.id], abs=0.06)

    (mine / files[2][0]).write_text(files[2][1] + "\n")
    assert stages_run(call(*words, cwd=mine)) == [11]
