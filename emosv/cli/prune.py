"""Delete the earlier models in a model's folder, but for those that some speakers files use.

The newest model always stays. A speakers file whose model is deleted can no longer be used.
"""

from argparse import ArgumentParser, Namespace

from emosv.cli.arguments import path
from emosv.errors import EmosvError
from emosv.formats.packed import prune
from emosv.formats.speakers import SpeakerFile


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", type=path, required=True, metavar="DIR", help="a packed model's folder")
    choice = parser.add_mutually_exclusive_group(required=True).add_argument
    meaning = "the speakers files whose models stay"
    choice("--keep", type=path, nargs="+", action="extend", metavar="FILE", help=meaning)
    choice("--all", action="store_true", help="delete every earlier model")


def run(arguments: Namespace) -> None:
    identities = {}
    for file in arguments.keep or []:
        if not (identity := SpeakerFile(file).identity()):
            raise EmosvError(f"{file} is missing or empty; nothing is deleted")
        identities[file] = identity
    print(f"deleted {prune(arguments.model, identities)} earlier model(s)")
