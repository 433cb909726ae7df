"""Write a vector for each recording, as a Kaldi archive. Bad files are skipped and listed.

An INPUT is an audio file, a folder of them, a wav.scp, or a data folder.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from emosv.cli.arguments import add_channel, add_model, path
from emosv.cli.inputs import entries_by_key, extract_entries, require_few_skipped
from emosv.cli.outputs import announce, output_file
from emosv.deploy.model import Model
from emosv.errors import EmosvError
from emosv.io.archives import read_foreign_vectors, write_ark


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    add = parser.add_argument
    add("--stream", metavar="NAME", help="one stream's vector (default: all, side by side)")
    add("ark", type=path, metavar="OUT.ark")
    add("inputs", type=path, nargs="+", metavar="INPUT")


def _holds_vectors(ark: Path) -> bool:
    try:
        return bool(read_foreign_vectors(ark))
    except EmosvError:
        return False


def run(arguments: Namespace) -> None:
    if arguments.ark.suffix != ".ark":
        raise EmosvError(f"the output comes first and ends in .ark, which {arguments.ark} does not")
    with output_file(arguments.ark, "an archive of vectors", _holds_vectors) as out:
        entries = entries_by_key(arguments.inputs)
        model = Model(arguments.model, plugins=arguments.plugin, cache=True)
        streams = model.streams_to_embed(arguments.stream)
        usable = extract_entries(model, entries.values(), arguments.channel)
        vectors = {
            key: np.concatenate([usable[entry].vectors[stream][0] for stream in streams])
            for key, entry in sorted(entries.items())
            if entry in usable
        }
        write_ark(out, vectors.items())
    layout = ", ".join(f"{stream} {model.streams[stream]}" for stream in streams)
    announce(arguments.ark, f"{len(vectors)} vector(s): {layout}")
    require_few_skipped(len(vectors), len(entries))
