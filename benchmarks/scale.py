#!/usr/bin/env python3
"""How time and memory grow, with conf/benchmark.yaml on two jobs.

utterances   all of CREMA-D, and then ten copies at slightly different speeds as new speakers
trials       stages 8 and 9 on ten million trials; run `utterances` first
extractor    one iteration with 2,048 Gaussians at rank 600
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from common import Run, as_wav, hardware, path, timed_recipe

from emosv import commands
from emosv.frontend.augment import change_speed
from emosv.io.data import PARTS, Utterance, read_data
from emosv.io.files import replacing
from emosv.io.trials import all_trials, write_trials
from emosv.pipeline.conditions import write_conditions

COPIES = 10


def perturbed(utterances: list[Utterance], copy: int, folder: Path) -> list[Utterance]:
    made = []
    for utterance in utterances:
        key = f"{copy}_{utterance.id}"
        if not (target := folder / f"{key}.wav").exists():
            samples, rate = soundfile.read(utterance.audio, dtype="float32")
            signal = change_speed(samples, 1 + 0.015 * ((copy + 1) // 2) * (-1) ** copy)
            with replacing(target) as file:
                soundfile.write(file, np.clip(signal, -1, 1), rate, "PCM_16", format="WAV")
        made.append(
            replace(utterance, id=key, speaker=f"{copy}_{utterance.speaker}", audio=str(target))
        )
    return made


def replicate(data: Path, copies: int, work: Path) -> Path:
    """Every clip is used, and each copy's speakers meet only that copy's tests."""
    train, enroll = read_data(data / "train"), read_data(data / "enroll")
    used = {utterance.id for utterance in train + enroll}
    parts = train, enroll, [u for u in read_data(data / "all") if u.id not in used]
    made = [[perturbed(part, copy, work / "audio") for part in parts] for copy in range(copies)]
    tested = {f"copy{copy}": (own[1], own[2]) for copy, own in enumerate(made)}
    write_conditions(work / f"x{copies}", [u for own in made for u in own[0]], tested)
    return work / f"x{copies}"


def run(title: str, corpus: Path, exp: Path, *options: object) -> Run:
    folders = "--corpus-dir", corpus, "--data", f"{corpus}.data", "--exp", exp
    result = timed_recipe(
        "--corpus", "kaldi", "--config", "conf/benchmark.yaml", "--nj", 2, *folders, *options
    )
    stages = ", ".join(f"{stage}: {seconds:.1f}" for stage, seconds in result.stages.items())
    print(
        f"{title}: {result.seconds:.1f} s, {result.peak_gb:.2f} GB (by stage, {stages})", flush=True
    )
    return result


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("test", choices=["utterances", "trials", "extractor"])
    parser.add_argument("cremad_dir", type=path)
    parser.add_argument("work_dir", type=path)
    arguments = parser.parse()
    work, audio = (
        arguments.work_dir / "scale",
        as_wav(arguments.cremad_dir, arguments.work_dir / "wav/cremad"),
    )
    timed_recipe(
        "--corpus",
        "cremad",
        "--corpus-dir",
        audio,
        "--data",
        work / "data",
        "--exp",
        work / "exp",
        "--stop-stage",
        1,
    )
    print(hardware())
    if arguments.test == "utterances":
        corpora = [replicate(work / "data", copies, work) for copies in (1, COPIES)]
        small, large = (
            run(c.name, c, work / f"exp_{c.name}", "--stage", 1, "--stop-stage", 9) for c in corpora
        )
        print(f"time grew {large.seconds / small.seconds:.1f} times")
    elif arguments.test == "trials":
        corpus = work / f"x{COPIES}"
        enroll, tests = (read_data(Path(f"{corpus}.data") / part) for part in PARTS[1:])
        write_trials(Path(f"{corpus}.data/trials"), trials := all_trials(enroll, tests))
        run(
            f"{len(trials.test)} trials",
            corpus,
            work / f"exp_{corpus.name}",
            "--stage",
            8,
            "--stop-stage",
            9,
        )
    else:
        sizes = "ubm.components=2048", "extractor.rank=600", "extractor.iterations=1"
        run(
            "2048 x 600",
            replicate(work / "data", 1, work),
            work / "exp_large",
            "--stop-stage",
            5,
            *(f"--set={size}" for size in sizes),
        )


if __name__ == "__main__":
    commands.run(main)
