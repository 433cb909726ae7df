#!/usr/bin/env python3
"""Your own corpus, as a folder for each speaker: ada/neutral/01.wav, or ada/01_neutral.wav.

With no trials, half of the speakers train, and the others enrol on neutral takes and are tested
on the rest.
"""

from pathlib import Path

from emosv.corpus import add_trials_option, describe, run_preparation, write_own_corpus
from emosv.corpus.folders import read_speaker_folders


def prepare(corpus: Path, data: Path, trials: Path | None = None) -> None:
    utterances = read_speaker_folders(corpus)
    print(f"  found {describe(utterances)}")
    write_own_corpus(data, corpus.name, utterances, {}, trials)


if __name__ == "__main__":
    run_preparation(prepare, options=[add_trials_option])
