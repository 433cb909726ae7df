#!/usr/bin/env python3
"""Your own Kaldi data folders: train/, enroll/, test/ and, if present, trials, taken as they are.

Each folder needs wav.scp and utt2spk. It may have segments, text, utt2emo and utt2avd.
"""

from pathlib import Path

from emosv.corpus import About, read_parts, run_preparation, write_parts


def prepare(corpus: Path, data: Path) -> None:
    parts, trials = read_parts(corpus)
    write_parts(data, parts, About.read(corpus), trials)


if __name__ == "__main__":
    run_preparation(prepare)
