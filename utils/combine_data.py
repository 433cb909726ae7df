#!/usr/bin/env python3
"""Join data folders. One that lacks a label gets `unknown`; an utterance in two is an error.

Speakers of different corpora stay apart: where a name is taken, its corpus's name goes in front.
"""

from collections import Counter
from pathlib import Path

from emosv import commands
from emosv.corpus.joining import keep_apart
from emosv.io.data import read_data, write_new_data


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument(
        "--same-speakers", action="store_true", help="one name is one person in every folder"
    )
    parser.add_argument("data_dir", type=Path, nargs="+")
    parser.add_argument("out_dir", type=Path)
    arguments = parser.parse()
    folders = [read_data(folder, check_audio=True) for folder in arguments.data_dir]
    given = {u.speaker for utterances in folders for u in utterances}
    if not arguments.same_speakers:
        folders = keep_apart(zip(arguments.data_dir, folders, strict=True))
    write_new_data(arguments.out_dir, [u for utterances in folders for u in utterances])
    speakers = Counter(name for utterances in folders for name in {u.speaker for u in utterances})
    print(f"{sum(map(len, folders))} utterances of {len(speakers)} speakers")
    if shared := sorted(name for name, count in speakers.items() if count > 1):
        print(f"in more than one folder, and taken as one person each: {' '.join(shared)}")
    if renamed := sorted(speakers.keys() - given):
        print(
            f"kept apart from their namesakes, whom --same-speakers would join: {' '.join(renamed)}"
        )


if __name__ == "__main__":
    commands.run(main)
