#!/usr/bin/env python3
"""Train, score and evaluate speaker recognition on emotional speech.

With no options it runs on a synthetic demo corpus. A plain rerun skips the stages that are current.

  0 obtain the corpus    3 UBM                       6 back ends             9 evaluation
  1 prepare and split    4 statistics, T-matrix      7 dictionaries, final  10 pack the model
  2 features             5 i-vectors, other streams  8 scoring, AS-norm
"""

# start_run.sh calls this with run.sh's arguments, and evaluates the assignments that it prints.

import argparse
import json
import os
import re
import shlex
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as changed

from emosv import commands
from emosv.config.loading import load_config, to_tree, to_yaml
from emosv.deploy.bare_encoder import is_encoder
from emosv.errors import EmosvError, nearest
from emosv.final.encoder_cosine import EncoderCosine
from emosv.formats.packed import unpack
from emosv.io.files import read_text
from emosv.io.hub import ALIASES, EncoderName
from emosv.io.labels import NEUTRAL
from emosv.options import ORIGINAL, Config, Options
from emosv.parallel.command import parse_command
from emosv.parallel.resources import require_memory
from emosv.pipeline.choices import check, chosen_systems
from emosv.pipeline.experiment import report_presentation
from emosv.pipeline.step import add_shared_options
from emosv.pipeline.systems import is_back_end
from emosv.registry import load_plugins
from emosv.runner.folders import Folders, Request
from emosv.runner.plan import CORPUS_LOCK, DATA_LOCK, Plan
from emosv.runner.stages import LAST_DATA_STAGE
from emosv.streams import IVectorStream, MomentStream, Stream, chosen_streams, standalone_streams

RECIPE = Path(__file__).absolute().parent.parent
DEFAULTS = RECIPE / "conf/default.yaml"
USERS_CORPORA = ("folders", "table", "kaldi")  # Any other script draws the lists itself.
SCORING_STAGE = 8
LAST_STAGE = max(map(int, re.findall(r"(?m)^[^#\n]*\bstage (\d+) ", read_text(RECIPE / "run.sh"))))
# Any other stream's folder is $exp/streams/<name>.
STREAM_FOLDERS = {
    "ivector": "ivectors",
    "envelope": "envelopes",
    "moments": "moments",
    "embedding": "embeddings",
}

Variables = dict[str, object]


def stage_number(text: str) -> int:
    if not text.isdecimal() or int(text) > LAST_STAGE:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a stage; they run from 0 to {LAST_STAGE}"
        )
    return int(text)


def absolute(text: str) -> Path:
    if not text or "\n" in text:
        raise argparse.ArgumentTypeError(f"{text!r} cannot be used as a path")
    return Path(os.path.abspath(os.path.expanduser(text)))


def parse_arguments() -> argparse.Namespace:
    parser = commands.Parser(__doc__, prog="run.sh")
    add = parser.add_argument
    add("--corpus", default="demo", metavar="NAME", help="local/prepare_NAME.py (default: demo)")
    add("--corpus-dir", type=absolute, metavar="DIR", help="where it is; else it is downloaded")
    add("--columns", metavar="path=file_id,...", help="the names of a table's columns")
    add("--audio-root", type=absolute, metavar="DIR", help="where a table's paths start")
    add("--trials", type=absolute, metavar="FILE", help="trials for a table or for folders")
    add("--channel", metavar="N", help="the one channel to read, from 0")
    add("--model", metavar="MODEL", help="score with a packed model or an encoder; train nothing")
    add("--folds", type=commands.at_least_one, metavar="K", help="test every speaker, in K folds")
    add("--stage", type=stage_number, metavar="N", help="redo stage N and all that follows")
    add("--stop-stage", type=stage_number, default=LAST_STAGE, metavar="M", help="the last to run")
    add("--data", type=absolute, metavar="DIR", help="default: data/<corpus>/<protocol>")
    add("--exp", type=absolute, metavar="DIR", help="default: exp/<corpus>/<config name>")
    add("--keep-data", action="store_true", help="take --data as it stands; do not prepare it")
    add("--keep-augmented", action="store_true", help="delete no augmented data to save space")
    add_shared_options(parser)
    arguments = parser.parse()
    if (arguments.stage or 0) > arguments.stop_stage:
        parser.error(f"--stage {arguments.stage} comes after --stop-stage {arguments.stop_stage}")
    if arguments.model == "":
        parser.error("--model needs a packed model or an encoder")
    if arguments.model and arguments.folds:
        parser.error("--model trains nothing, so it needs no --folds")
    return arguments


def find_config(given: Path | None, corpus: str) -> Path:
    given = given or RECIPE / "conf" / ("demo.yaml" if corpus == "demo" else "default.yaml")
    for path in (given.absolute(), RECIPE / given):
        if path.is_file():
            return path
    known = [f"conf/{path.name}" for path in RECIPE.glob("conf/*.yaml")]
    raise EmosvError(f"there is no config {given}; {nearest(str(given), known)}")


def with_absolute_source(encoder: str) -> str:
    name = EncoderName.parse(encoder)
    if (path := absolute(name.source)).exists():
        return str(replace(name, source=str(path)))
    if name.source.endswith(".onnx") and name.source.count("/") < 2:
        raise EmosvError(f"encoder: there is no {path}")
    return str(name)  # on the hub


def with_absolute_paths(config: Config) -> Config:
    """Paths start where the user is, and the steps run in the recipe's folder."""

    def found_in[Group: Options](group: Group, *names: str) -> Group:
        values = {name: found(name, getattr(group, name.rpartition(".")[2])) for name in names}
        return changed(group, **{name.rpartition(".")[2]: value for name, value in values.items()})

    def found(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: found(name, each) for key, each in value.items()}
        if isinstance(value, tuple):
            return tuple(found(name, each) for each in value)
        if not value:
            return value
        if name == "encoder":
            return with_absolute_source(value)
        if not (path := absolute(value)).exists():
            raise EmosvError(f"{name}: there is no {path}")
        return str(path)

    return changed(
        found_in(config, "train_data", "embeddings", "encoder", "plugins"),
        augment=found_in(config.augment, "augment.noises", "augment.rooms"),
        cohort=found_in(config.cohort, "cohort.data"),
    )


def find_model(name: str) -> Path | EncoderName:
    """Return a packed model's folder, or an encoder, whose digest shows the stamps a new file."""
    if is_encoder(name):
        return EncoderName.parse(with_absolute_source(name)).pinned()
    return Path(os.path.abspath(os.path.expanduser(name)))


def for_model(config: Config, model: Path | EncoderName, keeps_lists: bool) -> tuple[Config, bool]:
    """Return the config with a model's front end and one system, and whether it has an encoder."""
    if config.train_data or config.encoder or config.embeddings:
        raise EmosvError("--model trains nothing, so it takes no train_data, encoder or embeddings")
    load_plugins(config.plugin_files)
    if isinstance(model, Path):
        packed = unpack(model)
        features, system = packed.manifest.features, packed.parameters.final.reported_as
        has_encoder = bool(packed.manifest.files)
    else:  # An encoder cannot be opened yet, as run.sh may have to install its runtime.
        features, system, has_encoder = load_config(DEFAULTS).features, EncoderCosine.name, True
        if not keeps_lists:
            config = changed(config, enrolment=changed(config.enrolment, every_speaker=True))
    config = changed(config, finetune=changed(config.finetune, steps=0))
    return changed(config, features=features, streams=(), systems=(system,)), has_encoder


def with_asnorm(config: Config) -> Config:
    """Check the back ends to normalise. A named cohort serves all of them, if none is listed."""
    back_ends = [name for name, kind in chosen_systems(config).items() if is_back_end(kind)]
    if config.cohort.data and not back_ends:
        raise EmosvError("cohort.data needs a back end in `systems`, or a bare encoder as --model")
    for name in (name for name in config.asnorm if name not in back_ends):
        known = ", ".join(back_ends) or "none"
        raise EmosvError(f"asnorm: '{name}' is not among this run's back ends, which are: {known}")
    return changed(config, asnorm=config.asnorm or tuple(back_ends if config.cohort.data else ()))


def experiment_name(
    arguments: argparse.Namespace, config: Path, model: Path | EncoderName | None
) -> str:
    if isinstance(model, Path):
        return "_".join(["with", *model.parts[1:][-3:]])
    if model:
        alias = arguments.model.partition("@")[0]
        stem = alias if alias in ALIASES else Path(model.source).name.removesuffix(".onnx")
        return re.sub(r"[^\w.-]+", "_", "_".join(["with", stem, *model.convention]))
    return f"{config.stem}_{arguments.folds}_folds" if arguments.folds else config.stem


def choose_folders(
    arguments: argparse.Namespace, config: Config, name: str, model: Path | EncoderName | None
) -> Folders:
    folders = Request(
        RECIPE,
        arguments.corpus,
        config.protocol.name,
        name,
        arguments.corpus_dir,
        arguments.data,
        arguments.exp,
        arguments.keep_data,
        starts_after_data=(arguments.stage or 0) > LAST_DATA_STAGE,
    ).folders()
    data, exp = folders.data, folders.exp
    if isinstance(model, Path) and model.is_relative_to(exp):
        raise EmosvError(f"this run would overwrite what {exp} trained; choose another --exp")
    keeps_split = config.protocol.name == "disjoint" and config.enrolment.emotion == NEUTRAL
    has_others = config.train_data or config.cohort.data
    if data == exp / "data" and (has_others or model or not keeps_split):
        raise EmosvError(f"this experiment writes its own split to {data}; choose another --data")
    return folders


def needed_streams(config: Config) -> dict[str, type[Stream]]:
    """Return the streams to extract. The report's figures show the first."""
    streams, standalone = chosen_streams(config), standalone_streams(config)
    has_fusion = any(system.inputs == "streams" for system in chosen_systems(config).values())
    # I-vectors go first, so that their stage 4 precedes every stage 5.
    names = sorted(streams, key=lambda name: (name != IVectorStream.name, name not in standalone))
    return {name: streams[name] for name in names if has_fusion or name in standalone}


def stream_variables(config: Config, model: Path | EncoderName | None, exp: Path) -> Variables:
    """Return the lists that run.sh's loop over the streams reads."""
    # A stamp finds no file behind a name with an @, so the digest shows it a change.
    sources = {name: str(EncoderName.parse(e).pinned()) for name, e in config.encoders.items()}
    sources |= config.imports
    rows = [
        (name, kind.name, sources.get(name, ""), exp / STREAM_FOLDERS.get(name, f"streams/{name}"))
        for name, kind in needed_streams(config).items()
    ]
    if config.finetune.steps:
        tuned = config.encoders.keys() - {ORIGINAL}
        rows = [(row[0], "finetuned", *row[2:]) if row[0] in tuned else row for row in rows]
    if model:  # One step extracts all of a model's streams.
        rows = [("", "--model", str(model), exp / "from_model")]
    columns = "stream_names", "stream_kinds", "stream_sources", "streams"
    return {column: [str(row[index]) for row in rows] for index, column in enumerate(columns)}


def what_to_run(config: Config, trains: bool) -> Variables:
    streams, systems = needed_streams(config), chosen_systems(config).values()
    in_use = [system.stage for system in systems if trains]
    if {IVectorStream, MomentStream} & set(streams.values()):
        in_use.append("ubm")
    scored = {name: kind for name, kind in streams.items() if kind.scored}
    # Imported vectors are of whole utterances, so they cannot follow the rerun's segments.
    can_rerun = any(name not in config.imports for name in scored)
    # All augmentations have frames, and only those in shared channels have a signal.
    reads = {kind.reads for kind in scored.values()} | {system.inputs for system in systems}
    augmentations = "shared_channels" if "signal" in reads else "unaugmented"
    return {
        "augmentations": [augmentations] * (trains and "frames" not in reads),
        "in_use": " ".join(in_use),
        "rerun_seconds": (can_rerun and config.protocol.rerun_seconds) or None,
    }


def lock_file(folder: Path, is_written: bool) -> str:
    if not is_written:
        return os.devnull
    folder.mkdir(parents=True, exist_ok=True)
    return f"{folder}/.lock"


def given(arguments: argparse.Namespace, *names: str) -> list[str]:
    """Return some of the options as words, to be handed on."""
    values = {f"--{name}": getattr(arguments, name.replace("-", "_")) for name in names}
    return [str(word) for option, value in values.items() if value for word in (option, value)]


def nested_options(arguments: argparse.Namespace) -> list[str]:
    """Return the options of a run within this one: a fold, or the rerun for Fig. 5."""
    words = [*given(arguments, "cmd", "nj", "corpus"), "--keep-data"]
    words += ["--keep-augmented"] * arguments.keep_augmented
    if arguments.stage is not None and arguments.stage <= SCORING_STAGE:
        words += ["--stage", str(arguments.stage)]
    return [*words, "--stop-stage", str(min(arguments.stop_stage, SCORING_STAGE))]


def assignment(name: str, value: object) -> str:
    if isinstance(value, list):
        return f"{name}=({shlex.join(value)})"
    return f"{name}={shlex.quote('' if value is None or value is False else str(value))}"


def main() -> None:
    arguments = parse_arguments()
    corpus, first = arguments.corpus, arguments.stage
    corpora = [path.stem.removeprefix("prepare_") for path in RECIPE.glob("local/prepare_*.py")]
    if corpus not in corpora:
        raise EmosvError(f"there is no local/prepare_{corpus}.py; {nearest(corpus, corpora)}")
    path = find_config(arguments.config, corpus)
    config = with_absolute_paths(load_config(DEFAULTS, path, corpus, arguments.set))
    if (arguments.model or arguments.folds) and config.protocol.name != "disjoint":
        raise EmosvError("--model and --folds need protocol.name: disjoint")
    if config.enrolment.every_speaker and (
        arguments.folds
        or config.protocol.name != "disjoint"
        or not (arguments.model or config.train_data)
    ):
        raise EmosvError(
            "enrolment.every_speaker needs train_data or --model, with protocol.name: disjoint "
            "and no --folds"
        )
    if model := arguments.model and find_model(arguments.model):
        keeps_lists = corpus in USERS_CORPORA or arguments.keep_data
        config, has_encoder = for_model(config, model, keeps_lists)
    else:
        check(config)
        has_encoder = bool(config.encoder)
    config = with_asnorm(config)
    report_presentation(config)  # A wrong name need not wait for stage 9.
    command = parse_command(arguments.cmd or "", RECIPE)
    if command.ignored:
        print(f"--cmd: with no queue, '{command.ignored}' has no effect", file=sys.stderr)
    if "ivector" in config.streams:
        require_memory(config, command)

    folders = choose_folders(arguments, config, experiment_name(arguments, path, model), model)
    plan = Plan(
        corpus_dir=folders.corpus,
        data=str(folders.data),
        exp=str(folders.exp),
        first=first,
        locks=[CORPUS_LOCK] * folders.downloads + [DATA_LOCK] * (not folders.keeps_data),
        job_options=given(arguments, "cmd", "nj"),
        settings=to_tree(config),
        config_yaml=to_yaml(config),
    )
    variables = {
        "corpus": corpus,
        "corpus_dir": folders.corpus,
        "corpus_options": given(arguments, "columns", "audio-root", "trials", "channel"),
        "downloads": folders.downloads,
        "keep_data": folders.keeps_data,
        "data": folders.data,
        "exp": folders.exp,
        "corpus_lock": lock_file(RECIPE / folders.corpus, folders.downloads),
        "data_lock": lock_file(folders.data, not folders.keeps_data),
        "exp_lock": lock_file(folders.exp, True),
        "first": first,
        "last": arguments.stop_stage,
        "model": model,
        "folds": arguments.folds,
        # Once AS-norm is turned off, the step deletes its scores.
        "normalises": bool(config.asnorm) or any(folders.exp.glob("scores/normalise_scores.*")),
        "keep_augmented": arguments.keep_augmented,
        "nested_options": [*nested_options(arguments), "--config", str(plan.config)],
        "extras": ["cluster"] * (not command.is_local)
        + ["encoder"] * has_encoder
        + ["finetune"] * bool(config.finetune.steps),
        **stream_variables(config, model, folders.exp),
        **what_to_run(config, trains=not arguments.model),
        "EMOSV_PLAN": json.dumps(asdict(plan)),
    }
    print("\n".join(assignment(name, value) for name, value in variables.items()))


if __name__ == "__main__":
    commands.run(main)
