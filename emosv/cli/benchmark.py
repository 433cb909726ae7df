"""Set models, encoders and other toolkits side by side on corpora, clean and through channels.

A CORPUS is a folder with a folder for each speaker, a CSV file, or a data folder. NAME= in front
of a model, a peer or a corpus names it in the tables. docs/benchmark.md has more.
"""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from emosv.augment.sound_folder import open_sounds
from emosv.benchmark.channels import RATE
from emosv.benchmark.conditions import all_conditions, choose
from emosv.benchmark.peers import parse_peer
from emosv.benchmark.protocol import read_protocol
from emosv.benchmark.report import OUTPUTS, PAGE, write_report
from emosv.benchmark.results import Benchmark, System
from emosv.benchmark.tables import Tables
from emosv.cli.arguments import add_channel, path
from emosv.cli.output_folder import output_folder
from emosv.corpus.joining import keep_apart
from emosv.corpus.named import NamedCorpus, read_corpus
from emosv.corpus.table import add_table_options
from emosv.deploy.answers import DecisionRule
from emosv.deploy.model import Model
from emosv.errors import EmosvError, nearest
from emosv.io.data import Utterance

Named = tuple[str, str]  # the name, which may be empty, and what it names


def _named(text: str) -> Named:
    """The = may also be part of a path, or of an option in a command."""
    match = re.fullmatch(r"([^=/]+)=(.+)", text)
    is_named = match and " -" not in match[1] and not os.path.exists(text)
    return (match[1], match[2]) if match and is_named else ("", text)


def add_arguments(parser: ArgumentParser) -> None:
    def add(option: str, metavar: str, meaning: str, **options: Any) -> None:
        parser.add_argument(option, metavar=metavar, help=meaning, **options)

    many = {"action": "append", "default": []}
    add("--model", "[NAME=]M", "a packed model or an encoder; repeat it", type=_named, **many)
    add("--out", "DIR", "gets index.html, benchmark.csv and tables/", type=path, required=True)
    add("--baseline", "NAME", "what the others are tested against (default: the first model)")
    add("--conditions", "A,B", "beside clean, such as 'test-*,both-gsm' (default: all)")
    add("--threshold", "X", "the cosine above which a bare encoder accepts", type=float)
    meaning = "set a corpus's parts and trials aside, and test every speaker"
    parser.add_argument("--all-speakers", action="store_true", help=meaning)
    add("--noises", "DIR", "recorded noises (default: synthetic ones)", type=path)
    add("--rooms", "DIR", "recorded room responses (default: synthetic ones)", type=path)
    add("--peer", "[NAME=]COMMAND", "another toolkit, run with DATA OUT", type=_named, **many)
    add("--peer-train", "CORPUS", "what the peers train on; repeat it", type=path, **many)
    add("--plugin", "FILE", "a stream or back end that a model uses", type=path, **many)
    add_channel(parser)
    add_table_options(parser)
    add("corpora", "[NAME=]CORPUS", "one or more", type=_named, nargs="+")


def _endings(paths: Sequence[Path]) -> Iterator[str]:
    """Yield each path's shortest ending that no other has, such as a/model beside b/model."""
    for parts in (each.parts for each in paths):
        others = [other.parts for other in paths if other.parts != parts]
        depths = range(1, len(parts) + 1)
        depth = next((d for d in depths if all(o[-d:] != parts[-d:] for o in others)), len(parts))
        yield os.path.join(*parts[-depth:])


def _require_distinct(names: Iterable[str], kind: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise EmosvError(f"two {kind} are called '{name}'; put NAME= in front of one")
        seen.add(name)


def _systems(arguments: Namespace) -> list[System]:
    systems = []
    paths = [Path(os.path.abspath(given).removesuffix(".onnx")) for _, given in arguments.model]
    for (name, given), ending in zip(arguments.model, _endings(paths), strict=True):
        model = Model(given, plugins=arguments.plugin, cache=True)
        rule = DecisionRule.of(model, None if model.gives_llrs else arguments.threshold, {})
        packed = f"a packed model, trained on {model.packed.manifest.trained_on}"
        description = packed if model.gives_llrs else "a bare encoder, scored by cosine"
        systems.append(System(name or ending, model, description, rule.threshold))
    if arguments.threshold is not None and all(system.gives_llrs for system in systems):
        raise EmosvError("--threshold is for a bare encoder; a packed model keeps its threshold")
    for name, command in arguments.peer:
        words = parse_peer(command)
        shown = " ".join(map(os.path.basename, words))
        systems.append(System(name or shown, words, f"a peer: {shown}"))
    if not systems:
        raise EmosvError("name a --model or a --peer")
    _require_distinct((system.name for system in systems), "models")
    return systems


def _read(arguments: Namespace, given: Path) -> NamedCorpus:
    return read_corpus(Path(os.path.abspath(given)), arguments.columns, arguments.audio_root)


def _corpora(arguments: Namespace) -> list[NamedCorpus]:
    corpora = [_read(arguments, path(given)) for _, given in arguments.corpora]
    endings = _endings([corpus.path.parent / corpus.name for corpus in corpora])
    names = [name or ending for (name, _), ending in zip(arguments.corpora, endings, strict=True)]
    _require_distinct(names, "corpora")
    return [replace(corpus, name=name) for corpus, name in zip(corpora, names, strict=True)]


def _peer_training(arguments: Namespace) -> list[Utterance]:
    if arguments.peer_train and not arguments.peer:
        raise EmosvError("--peer-train needs a --peer")
    corpora = [_read(arguments, given) for given in arguments.peer_train]
    if empty := [corpus.path for corpus in corpora if not corpus.for_training]:
        raise EmosvError(f"--peer-train: {empty[0]} has parts, and none is `train`")
    parts = keep_apart((corpus.path, corpus.for_training) for corpus in corpora)
    return list({u.id: u.on_channel(arguments.channel) for part in parts for u in part}.values())


def run(arguments: Namespace) -> None:
    with output_folder(arguments.out, "benchmark", OUTPUTS) as folder:
        sounds = {"Noises": open_sounds(arguments.noises), "Rooms": open_sounds(arguments.rooms)}
        for recorded in filter(None, sounds.values()):
            recorded.check(RATE)
        patterns = [word.strip() for word in (arguments.conditions or "*").split(",")]
        conditions = choose(all_conditions(*sounds.values()), patterns)
        systems = _systems(arguments)
        names = [system.name for system in systems]
        if (baseline := arguments.baseline or names[0]) not in names:
            raise EmosvError(f"no model is called '{baseline}'; {nearest(baseline, names)}")
        corpora, training = _corpora(arguments), _peer_training(arguments)
        protocols = [read_protocol(c, arguments.all_speakers, arguments.channel) for c in corpora]
        benchmark = Benchmark(systems, protocols, conditions, training)
        summary = write_report(Tables(benchmark, benchmark.run(), baseline), sounds, folder)
    print(f"The report is {arguments.out / PAGE}\n\n{summary}")
