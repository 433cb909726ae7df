#!/usr/bin/env python3
"""How time and memory grow, on two jobs. --config conf/default.yaml times the default system.

utterances   all of CREMA-D, and then ten copies at slightly different speeds as new speakers
speakers     CREMA-D's protocol, and then its tests with 2,500 training speakers of 12 clips each
trials       stages 8 and 9 on ten million trials; run `utterances` first
extractor    one iteration with 2,048 Gaussians at rank 600
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from common import Run, as_wav, hardware, path, timed_recipe

from emosv import commands
from emosv.augment.channels import change_speed
from emosv.io.data import PARTS, Utterance, by_speaker, read_data
from emosv.io.files import replacing
from emosv.io.labels import NEUTRAL
from emosv.io.trials import all_trials, write_trials
from emosv.pipeline.conditions import write_conditions

COPIES = 10
CLIPS, NEUTRAL_CLIPS = 12, 4  # of each of the many speakers


def perturbed(
    utterances: list[Utterance], copy: int, folder: Path, step: float = 0.015
) -> list[Utterance]:
    """Each copy is a step further from the true speed, faster and slower in turn."""
    made = []
    for utterance in utterances:
        key = f"{copy}_{utterance.id}"
        if not (target := folder / f"{key}.wav").exists():
            samples, rate = soundfile.read(utterance.audio, dtype="float32")
            signal = change_speed(samples, 1 + step * ((copy + 1) // 2) * (-1) ** copy)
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
    tested = {f"copy{copy}": (replica[1], replica[2]) for copy, replica in enumerate(made)}
    write_conditions(work / f"x{copies}", [u for replica in made for u in replica[0]], tested)
    return work / f"x{copies}"


def with_many_speakers(data: Path, count: int, work: Path) -> Path:
    """Synthetic speakers: each is a training actor at a speed of its own. It is a test of size."""
    actors, rng = list(by_speaker(read_data(data / "train")).values()), np.random.default_rng(0)
    train, step = list[Utterance](), 0.4 * len(actors) / count
    for number in range(count):
        copy, actor = divmod(number, len(actors))
        clips = [actors[actor][index] for index in rng.permutation(len(actors[actor]))]
        neutral = [u for u in clips if u.emotion == NEUTRAL][:NEUTRAL_CLIPS]
        emotional = [u for u in clips if u.emotion != NEUTRAL][: CLIPS - NEUTRAL_CLIPS]
        train += perturbed(neutral + emotional, copy, work / f"audio{count}", step)
    tested = read_data(data / "enroll"), read_data(data / "test")
    write_conditions(work / f"speakers{count}", train, {"own": tested})
    return work / f"speakers{count}"


def run(config: Path, corpus: Path, *options: object) -> Run:
    exp = corpus.with_name(f"exp_{config.stem}_{corpus.name}")
    folders = "--corpus-dir", corpus, "--data", f"{corpus}.data", "--exp", exp
    result = timed_recipe("--corpus", "kaldi", "--config", config, "--nj", 2, *folders, *options)
    stages = ", ".join(f"{stage}: {seconds:.1f}" for stage, seconds in result.stages.items())
    left = sum(file.stat().st_size for file in exp.rglob("*")) / 2**30
    print(
        f"{corpus.name}: {result.seconds:.1f} s, {result.peak_gb:.2f} GB of memory, "
        f"{left:.2f} GB left on disk (by stage, {stages})",
        flush=True,
    )
    return result


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--config", type=Path, default=Path("conf/benchmark.yaml"))
    parser.add_argument("--copies", type=commands.at_least_one, default=COPIES)
    parser.add_argument("--speakers", type=commands.at_least_one, default=2500)
    parser.add_argument("test", choices=["utterances", "speakers", "trials", "extractor"])
    parser.add_argument("cremad_dir", type=path)
    parser.add_argument("work_dir", type=path)
    arguments = parser.parse()
    work, timed = arguments.work_dir / "scale", partial(run, arguments.config)
    audio, data = as_wav(arguments.cremad_dir, arguments.work_dir / "wav/cremad"), work / "data"
    folders = "--corpus-dir", audio, "--data", data, "--exp", work / "exp"
    timed_recipe("--corpus", "cremad", *folders, "--stop-stage", 1)
    print(hardware())
    if arguments.test in ("utterances", "speakers"):
        if arguments.test == "utterances":
            corpora = [replicate(data, copies, work) for copies in (1, arguments.copies)]
        else:
            corpora = [data, with_many_speakers(data, arguments.speakers, work)]
        small, large = (timed(corpus, "--stage", 1) for corpus in corpora)
        sizes = [sum(len(read_data(corpus / part)) for part in PARTS) for corpus in corpora]
        print(
            f"time grew {large.seconds / small.seconds:.1f} times, and the utterances "
            f"{sizes[1] / sizes[0]:.1f} times"
        )
    elif arguments.test == "trials":
        corpus = work / f"x{arguments.copies}"
        enroll, tests = (read_data(Path(f"{corpus}.data") / part) for part in PARTS[1:])
        write_trials(Path(f"{corpus}.data/trials"), trials := all_trials(enroll, tests))
        print(f"{len(trials.test)} trials")
        timed(corpus, "--stage", 8, "--stop-stage", 9)
    else:
        settings = "ubm.components=2048", "extractor.rank=600", "extractor.iterations=1"
        timed(replicate(data, 1, work), "--stop-stage", 5, *(f"--set={each}" for each in settings))


if __name__ == "__main__":
    commands.run(main)
