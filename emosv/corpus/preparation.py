"""The command line that every local/prepare_X.py has."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from emosv import commands
from emosv.errors import EmosvError
from emosv.io.data import (
    PARTS,
    read_data,
    write_data,
)


def user_path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))


def add_trials_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trials", type=user_path, metavar="FILE", help="a list in Kaldi's or VoxCeleb's form"
    )


def _choose_channel(data: Path, channel: int) -> None:
    """The channel goes into `segments`, where every later step finds it."""
    for folder in (data / name for name in ("all", *PARTS)):
        if (folder / "wav.scp").exists():
            write_data(folder, [utterance.on_channel(channel) for utterance in read_data(folder)])


def run_preparation(
    prepare: Callable[..., None],
    obtain: Callable[[Path], None] | None = None,
    options: Iterable[Callable[[argparse.ArgumentParser], None]] = (),
) -> NoReturn:
    """Run a local/prepare_X.py as `CORPUS_DIR DATA_DIR`, or as `--obtain CORPUS_DIR`.

    Each of `options` adds options to it, which `prepare` gets by name after the two folders.
    """
    parser = commands.Parser(sys.modules["__main__"].__doc__)
    parser.add_argument("--obtain", action="store_true", help="fetch the corpus into corpus_dir")
    parser.add_argument(
        "--channel",
        type=commands.channel_number,
        metavar="N",
        help="read this channel alone, from 0",
    )
    parser.add_argument("corpus_dir", type=Path)
    parser.add_argument("data_dir", type=Path, nargs="?")
    for add_options in options:
        add_options(parser)
    arguments = vars(parser.parse())
    corpus, data = arguments.pop("corpus_dir").absolute(), arguments.pop("data_dir")
    channel = arguments.pop("channel")
    if arguments.pop("obtain") == bool(data):
        parser.error("give either data_dir or --obtain")

    def main() -> None:
        if data:
            prepare(corpus, data, **arguments)
            if channel is not None:
                _choose_channel(data, channel)
        elif obtain:
            obtain(corpus)
        else:
            raise EmosvError("this corpus cannot be downloaded; say where it is with --corpus-dir")

    commands.run(main)
