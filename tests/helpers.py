"""What the tests share: running the recipe, small settings, and marks for what may be missing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from emosv.config.loading import load_config
from emosv.corpus import synthetic

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SMALL = ROOT / "tests/data/small.yaml"

needs_kaldi = pytest.mark.skipif(not shutil.which("copy-feats"), reason="Kaldi is not on PATH")
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared has the real corpora")


def settings(*assignments, config=None, corpus=""):
    return load_config(ROOT / "conf/default.yaml", config, corpus, assignments)


def call(*words, ok=True, **options):
    """Run a command. Whether it is meant to fail or not, it must show no traceback."""
    result = subprocess.run(
        [str(word) for word in words], capture_output=True, text=True, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert (result.returncode == 0) == ok, result.stdout + result.stderr
    return result.stdout + result.stderr


def script(name, *words, **options):
    return call(sys.executable, ROOT / name, *words, **options)


def emosv(*words, **options):
    return call(Path(sys.executable).with_name("emosv"), *words, **options)


def recipe_command(corpus, work, *words):
    folders = ["--corpus-dir", corpus, "--data", work / "data", "--exp", work / "exp"]
    return [
        str(w) for w in (ROOT / "run.sh", "--corpus", "kaldi", "--config", SMALL, *folders, *words)
    ]


def recipe(corpus, work, *words, **options):
    return call(*recipe_command(corpus, work, *words), **options)


def stages_run(output):
    lines = (line for line in output.splitlines() if line.startswith("stage"))
    return sorted({int(line.split()[1][:-1]) for line in lines if "up to date" not in line})


def scores(work, system="final"):
    lines = (work / "exp/scores" / system / "scores").read_text().splitlines()
    return {(speaker, test): float(score) for speaker, test, score in map(str.split, lines)}


def all_scores(work):
    return {path.parent.name: path.read_bytes() for path in work.glob("exp/scores/*/scores")}


def with_environment(**variables):
    return os.environ | {name: str(value) for name, value in variables.items()}


def speech(seed=0, voice=0):
    """About two seconds of one synthetic voice, at 16 kHz."""
    traits = synthetic.Voice.draw(np.random.default_rng(voice)).traits * synthetic.TRAIT_SPREAD
    rng = np.random.default_rng(seed)
    return synthetic.speak(traits, rng.integers(6, size=10), rng).astype(np.float32)


def vowel_glide(number):
    """Speech-like audio from a formula alone, so that it stays the same in every release."""
    time, harmonics = np.arange(24000) / 16000, np.arange(1, 50)[:, None]
    phase = 2 * np.pi * (110 + 9 * number) * (time + 0.01 * np.sin(5 * time))
    gains = (1.2 + np.cos(harmonics / 2 + (3 + number) * time)) / harmonics
    return (gains * np.sin(harmonics * phase)).sum(0) * np.sin(7 * time) ** 2 + 0.02 * np.sin(
        1e6 * time**2
    )
