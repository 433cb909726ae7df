#!/usr/bin/env python3
"""Check a data folder, or a folder of train/, enroll/, test/ and trials, and say what it holds."""

from collections import Counter
from pathlib import Path

from emosv import commands
from emosv.corpus import read_parts
from emosv.io.data import Utterance, read_data


def describe(name: str, utterances: list[Utterance]) -> str:
    emotions = sorted(Counter(utterance.emotion for utterance in utterances).items())
    return (
        f"{name}: {len(utterances)} utterances of {len({u.speaker for u in utterances})} speakers, "
        f"{sum(bool(u.text) for u in utterances)} with text, {sum(u.rated for u in utterances)} "
        f"rated; {', '.join(f'{emotion} {count}' for emotion, count in emotions)}"
    )


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("data_dir", type=Path)
    folder = parser.parse().data_dir
    if not (folder / "test").is_dir():
        print(describe(str(folder), read_data(folder, check_audio=True)))
        return
    parts, trials = read_parts(folder)
    print("\n".join(describe(name, utterances) for name, utterances in parts.items()))
    print(f"trials: {len(trials.test)}, of which {trials.is_target.sum()} are targets")


if __name__ == "__main__":
    commands.run(main)
