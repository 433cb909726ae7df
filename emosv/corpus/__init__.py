"""Corpora and their data folders. These names are what a local/prepare_X.py builds on."""

from emosv.corpus.finding import find_audio, make_id
from emosv.corpus.parts import (
    About,
    describe,
    divide,
    own_trials,
    read_parts,
    write_own_corpus,
    write_parts,
)
from emosv.corpus.preparation import add_trials_option, run_preparation
from emosv.io.audio_files import find_files

__all__ = [
    "About",
    "add_trials_option",
    "describe",
    "divide",
    "find_audio",
    "find_files",
    "make_id",
    "own_trials",
    "read_parts",
    "run_preparation",
    "write_own_corpus",
    "write_parts",
]
