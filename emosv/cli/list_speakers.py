"""List the enrolled speakers, with their numbers of recordings."""

import json
from argparse import ArgumentParser, Namespace

from emosv.cli.arguments import add_json, add_speakers, add_unused_model
from emosv.formats.speakers import SpeakerFile


def add_arguments(parser: ArgumentParser) -> None:
    add_speakers(parser)
    add_json(parser)
    add_unused_model(parser)


def run(arguments: Namespace) -> None:
    counts = SpeakerFile(arguments.speakers).counts()
    if arguments.json:
        print(json.dumps(counts))
    else:
        print("".join(f"{name}\t{count}\n" for name, count in counts.items()), end="")
