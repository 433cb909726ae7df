#!/usr/bin/env python3
"""emosv beside Kaldi on CREMA-D: time, EER, and the UBM's fit to held-out speech.

PEER is a script for Kaldi's i-vector recipe on two jobs, called as `PEER paper|tuned DATA OUT`. It
prints `stage seconds` lines, and leaves OUT/scores, OUT/4.dubm and its features as OUT/feats.[01].
Kaldi's programs must be on PATH, and they need a WORK_DIR with no space in its path. `paper` is set
against conf/benchmark.yaml through stage 8, and `tuned` against the whole default run.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from common import RECIPE, Run, as_wav, hardware, path, peak_gflops, timed_recipe

from emosv import commands
from emosv.config.loading import load_config
from emosv.errors import EmosvError
from emosv.evaluation import metrics
from emosv.evaluation.tables import Cell, Table
from emosv.formats import kaldi_models
from emosv.io.archives import load, read_scp, write_ark, write_scp
from emosv.io.arrays import load_model
from emosv.io.pairs import read_scores
from emosv.io.tables import read_numbers, write_table
from emosv.models.ubm import Ubm
from emosv.pipeline.experiment import Experiment

STAGES = {"features": 2, "ubm": 3, "extractor": 4, "ivectors": 5}


def held_out_likelihoods(ours: Experiment, peer: Path, work: Path) -> list[float]:
    """Return the tests' log-likelihoods under our UBM and Kaldi's, both on Kaldi's features."""
    features = read_scp(peer / "feats.0") | read_scp(peer / "feats.1")
    for part in ("train", "test", "augmented"):
        keys = [u.id for u in ours.parts.get(part, []) if u.id in features]
        frames = dict(zip(keys, load(features[key] for key in keys), strict=True))
        write_scp(work / part / "feats.scp", write_ark(work / part / "feats.ark", frames.items()))
        write_table(work / part / "utt2num_frames", {key: len(x) for key, x in frames.items()})
        write_table(work / part / "copies", {})
    step = [sys.executable, RECIPE / "steps/train_ubm.py", "--config", ours.folder / "config.yaml"]
    subprocess.run([*map(str, step), ours.folder / "data", work, work], check=True)
    (work / "final.dubm").write_bytes(
        kaldi_models.diagonal_gmm(load_model(work / "ubm.npz", Ubm).gmm)
    )

    def per_frame(model: Path) -> float:
        command = ["gmm-global-acc-stats", str(model), f"scp:{work}/test/feats.scp", "/dev/null"]
        log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        return float(re.findall(r"likelihood per frame = (\S+)", log)[-1])

    return [per_frame(work / "final.dubm"), per_frame(peer / "4.dubm")]


def gigaflops(ours: Experiment) -> dict[str, float]:
    """Return the arithmetic that the heavy stages cannot do without."""
    config = load_config(ours.folder / "config.yaml")
    c, d, r = config.ubm.components, config.features.dimension, config.extractor.rank
    counts = [read_numbers(ours.folder / "feats" / part / "utt2num_frames") for part in ours.parts]
    frames, utterances = sum(sum(part.values()) for part in counts), sum(map(len, counts))
    posterior = c * r * (r + 1) + 2 * c * d * r  # the precision and the projection
    options = config.extractor
    iteration = 2 * posterior + r**3 / 3 + 2 * r**3 / 3 / options.covariance_stride
    em = len(counts[0]) * (options.svd_passes * 4 * c * d * r + options.iterations * iteration)
    ubm_frames = min(config.ubm.max_frames, sum(counts[0].values()))
    return {
        "ubm": config.ubm.iterations * ubm_frames * 4 * c * (2 * d + 1) / 1e9,
        "extractor": (frames * 2 * c * (3 * d + 2) + em) / 1e9,
        "ivectors": utterances * (posterior + r**3 / 3) / 1e9,
    }


def speed_table(run: Run, laps: dict[str, float], peer_seconds: float, ours: Experiment) -> Table:
    peak, work = peak_gflops(), gigaflops(ours)
    rows: list[list[Cell]] = []
    for name, stage in STAGES.items():
        share = 100 * work.get(name, float("nan")) / run.stages[stage] / peak
        rows.append([name, laps[name], run.stages[stage], laps[name] / run.stages[stage], share])
    rows.append(["total", peer_seconds, run.seconds, peer_seconds / run.seconds, ""])
    header = ["stage", "Kaldi (s)", "emosv (s)", "ratio", "% of peak"]
    return Table("speed", f"{hardware()}; peak {peak:.0f} GFLOP/s", header, rows)


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--setting", choices=["paper", "tuned"], default="paper")
    for name in ("peer", "cremad_dir", "work_dir"):
        parser.add_argument(name, type=path)
    arguments = parser.parse()
    work, paper = arguments.work_dir / arguments.setting, arguments.setting == "paper"
    corpus = as_wav(arguments.cremad_dir, arguments.work_dir / "wav/cremad")
    for made in ("data", "exp", "kaldi"):
        shutil.rmtree(work / made, ignore_errors=True)

    for clip in corpus.glob("**/*.wav"):  # so that neither side pays for a cold disk
        clip.read_bytes()
    os.sync()
    options = ["--config", "conf/benchmark.yaml", "--stop-stage", "8"] if paper else []
    folders = ["--corpus-dir", corpus, "--data", work / "data", "--exp", work / "exp"]
    run, ours = (
        timed_recipe("--corpus", "cremad", "--nj", 2, *folders, *options),
        Experiment.at(work / "exp"),
    )
    started = time.perf_counter()
    peer = ["bash", arguments.peer, arguments.setting, work / "data", work / "kaldi"]
    result = subprocess.run(peer, capture_output=True, text=True)
    peer_seconds = time.perf_counter() - started
    if result.returncode:
        raise EmosvError(f"{arguments.peer} failed; see {work / 'kaldi'}. {result.stderr}")
    laps = {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}

    if paper:
        print(speed_table(run, laps, peer_seconds, ours).text())
        ours_nats, theirs = held_out_likelihoods(ours, work / "kaldi", work / "same_features")
        print(f"UBM, held-out nats a frame: emosv {ours_nats:.3f}, Kaldi {theirs:.3f}")
    else:
        print(f"{hardware()}: Kaldi {peer_seconds:.1f} s, emosv {run.seconds:.1f} s")
        print("by stage:", ", ".join(f"{stage}: {s:.1f}" for stage, s in run.stages.items()))
    trials = ours.trials
    for name, scores in (
        ("emosv", ours.scores("plda")),
        ("Kaldi", read_scores(work / "kaldi/scores", trials)),
    ):
        eer = 100 * metrics.eer(scores, trials.is_target)
        identified = 100 * metrics.per_test(trials, scores)[0].mean()
        print(f"{name}: EER {eer:.2f}%, identified {identified:.1f}%")
    print(f"emosv's peak memory {run.peak_gb:.2f} GB")
    print(f"ratio {peer_seconds / run.seconds:.2f}")


if __name__ == "__main__":
    commands.run(main)
