#!/usr/bin/env python3
"""Copy the part of a data folder that passes every given test."""

from pathlib import Path

from emosv import commands
from emosv.errors import EmosvError, nearest
from emosv.io.data import by_speaker, read_data, write_new_data
from emosv.io.labels import emotion_name
from emosv.io.tables import read_table


def require_known(names: set[str], known: set[str], kind: str) -> None:
    for name in sorted(names - known):
        raise EmosvError(f"the folder has no {kind} '{name}'; {nearest(name, known)}")


def main() -> None:
    parser = commands.Parser(__doc__)
    add = parser.add_argument
    add("--spk-list", type=Path, metavar="FILE", help="speakers to keep, one to a line")
    add("--utt-list", type=Path, metavar="FILE", help="utterances to keep, one to a line")
    add("--emotion", action="append", help="an emotion to keep; may be repeated")
    add("--per-speaker", type=commands.at_least_one, metavar="N", help="the first N of each")
    add("data_dir", type=Path)
    add("out_dir", type=Path)
    arguments = parser.parse()
    kept = everything = read_data(arguments.data_dir, check_audio=True)
    for field, names in (
        ("speaker", arguments.spk_list and read_table(arguments.spk_list, keep_first=True)),
        ("id", arguments.utt_list and read_table(arguments.utt_list, keep_first=True)),
        ("emotion", arguments.emotion and list(map(emotion_name, arguments.emotion))),
    ):
        if names is not None:
            require_known(set(names), {getattr(u, field) for u in everything}, field)
            kept = [utterance for utterance in kept if getattr(utterance, field) in names]
    kept = [u for spoken in by_speaker(kept).values() for u in spoken[: arguments.per_speaker]]
    write_new_data(arguments.out_dir, kept)
    print(f"kept {len(kept)} of {len(everything)} utterances")


if __name__ == "__main__":
    commands.run(main)
