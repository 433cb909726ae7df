#!/usr/bin/env python3
"""Stage 1: check a data folder, and write this experiment's own train, enroll, test and trials.

They are the corpus's speaker-disjoint split, unless the config asks for Parthasarathy et al.'s
protocol or for another training set.
"""

from dataclasses import replace
from pathlib import Path

from emosv.corpus import About, read_parts, write_parts
from emosv.io.data import read_data
from emosv.pipeline.step import Step, log, run_step


def main(step: Step, data_dir: Path, out_dir: Path) -> None:
    (parts, trials), about = read_parts(data_dir), About.read(data_dir)
    if step.config.protocol.name == "parthasarathy":
        from emosv.pipeline.parthasarathy import derive_split

        parts, trials = derive_split(step, parts, data_dir, out_dir)
        about = replace(about, protocol="parthasarathy")
    if other := step.config.train_data:
        parts["train"] = read_data(Path(other), check_audio=True)
        about = replace(about, trained_on=other)
    write_parts(out_dir, parts, about, trials)

    speakers = {name: {utterance.speaker for utterance in part} for name, part in parts.items()}
    sizes = (f"{name} {len(part)} ({len(speakers[name])})" for name, part in parts.items())
    log.warning("utterances (speakers): %s; %d trials", ", ".join(sizes), len(trials.test))
    if shared := speakers["train"] & (speakers["enroll"] | speakers["test"]):
        log.warning(
            "%d speaker(s), such as %s, are in both train and test or enroll",
            len(shared),
            min(shared),
        )


if __name__ == "__main__":
    run_step(main)
