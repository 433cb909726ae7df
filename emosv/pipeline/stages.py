"""Which stages a run skips, redoes or refuses. run.sh asks before each one."""

import fcntl
import json
import os
import shlex
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emosv import __version__
from emosv.errors import EmosvError
from emosv.io.data import PARTS
from emosv.io.files import digest, file_digest, signature, write_text
from emosv.io.tables import read_table
from emosv.pipeline.stamps import BOOKKEEPING, Stamp, StampedFolder

# run.sh keeps these files open, so a lock lasts exactly as long as the run needs it.
CORPUS_LOCK, DATA_LOCK, EXP_LOCK = 7, 8, 9
LAST_STAGE = 10
CONFIG_HEADER = "# Written by run.sh for its steps. To change a setting, use --config or --set.\n"


@dataclass(frozen=True)
class Stage:
    number: int
    title: str
    folder: str = ""  # under $exp
    after: str = ""
    settings: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()  # patterns under $exp/data


_AUDIO = ("*/wav.scp", "*/segments")
_LABELS = ("train/utt2spk", "train/utt2emo", "train/text", "train/utt2avd")
STAGES = {
    "corpus": Stage(0, "obtain the corpus"),
    "data": Stage(1, "prepare the data"),
    "split": Stage(1, "validate and split", "data", "", ("protocol", "train_data", "seed")),
    "feats": Stage(2, "features", "feats", "", ("features", "augment", "seed"), _AUDIO),
    "ubm": Stage(3, "UBM", "ubm", "feats", ("ubm",), ("train/utt2emo",)),
    "stats": Stage(4, "statistics", "extractor", "ubm"),
    "extractor": Stage(4, "T-matrix", "extractor", "stats", ("extractor",)),
    "ivectors": Stage(5, "i-vectors", "ivectors", "extractor"),
    "envelopes": Stage(5, "envelopes", "envelopes", "ivectors", ("envelope",)),
    "moments": Stage(5, "moments", "moments", "envelopes", ("moments",)),
    "embeddings": Stage(5, "embeddings", "embeddings", "moments", ("embeddings", "encoder")),
    "backend": Stage(6, "back ends", "backend", "embeddings", ("systems", "backend"), _LABELS),
    "dictionaries": Stage(
        7, "dictionaries", "dictionaries", "backend", ("aasr", "aasr_plda", "src")
    ),
    "calibration": Stage(7, "calibration", "calibration", "dictionaries", ("final",)),
    "scores": Stage(8, "scores", "scores", "calibration", ("gmm_ubm",), ("*/utt2spk", "trials")),
    "report": Stage(9, "evaluation", "report", "scores", ("report", "decision"), ("*/*", "*")),
    "model": Stage(10, "pack the model", "model", "calibration", ("decision",)),
}


@dataclass(frozen=True)
class Plan:
    """What run.sh was asked for. It travels as JSON in EMOSV_PLAN."""

    script: str
    corpus_dir: str
    downloads: bool
    keeps_data: bool
    data: str
    exp: str
    first: int | None  # None for a plain run
    last: int
    settings: dict[str, Any]
    config_yaml: str


def _contents(folder: Path, patterns: tuple[str, ...]) -> dict[str, str]:
    paths = sorted({path for pattern in patterns for path in folder.glob(pattern)})
    return {
        str(path.relative_to(folder)): file_digest(path)
        for path in paths
        if path.is_file() and path.parent.name != "log" and not path.name.endswith(BOOKKEEPING)
    }


def _audio_signatures(data: Path) -> Iterator[object]:
    """Of each file in wav.scp, and of each word of a command, as it may name a file."""
    for part in PARTS:
        for source in read_table(data / part / "wav.scp").values():
            if not source.endswith("|"):
                yield signature(source)
                continue
            try:
                words = list(shlex.shlex(source, posix=True, punctuation_chars=True))
            except ValueError:
                words = []  # the shell will say what is wrong with it
            yield [signature(word) for word in words + source.split() if os.path.isfile(word)]


def _listing(plan: Plan) -> Iterator[object]:
    """The corpus folder's names, and the state of its small files, which hold the labels."""
    own = {plan.exp, plan.data, *(str(Path(name).absolute()) for name in ("exp", "data"))}
    yield plan.corpus_dir, os.path.isfile(plan.corpus_dir) and signature(plan.corpus_dir)
    for parent, folders, files in os.walk(plan.corpus_dir, followlinks=True):
        folders[:] = sorted(f for f in folders if f[0] != "." and f"{parent}/{f}" not in own)
        for name in sorted(name for name in files if name[0] != "."):
            is_table = "." not in name or name.lower().endswith((".csv", ".tsv", ".txt", ".scp"))
            yield parent, name, is_table and signature(f"{parent}/{name}")


def _foreign_files(plan: Plan) -> Iterator[object]:
    for name in filter(None, (plan.settings["embeddings"], plan.settings["encoder"])):
        yield signature(name)
        if name.endswith(".scp"):
            arks = {value.rpartition(":")[0] for value in read_table(Path(name)).values()}
            yield [signature(ark) for ark in sorted(arks)]


def _folder(plan: Plan, name: str) -> StampedFolder:
    shared = {"corpus": plan.corpus_dir, "data": plan.data}
    folder = Path(shared.get(name) or Path(plan.exp, STAGES[name].folder))
    return StampedFolder(folder, name, ("../results.json",) if name == "report" else ())


def _wanted(plan: Plan, name: str) -> Stamp:
    stage, data = STAGES[name], Path(plan.exp, "data")
    settings = {k: v for k, v in plan.settings.items() if k.partition(".")[0] in stage.settings}
    inputs = {"emosv's version": __version__}
    if stage.after:
        before = _folder(plan, stage.after).read()
        inputs[f"the output of stage {STAGES[stage.after].number}"] = before.run if before else ""
    for pattern in stage.tables:
        inputs[f"data/{pattern}"] = digest(_contents(data, (pattern,)))
    if name in ("corpus", "data"):
        inputs[plan.script] = file_digest(Path(plan.script))
    if name == "data":
        inputs["the corpus folder"] = digest(*_listing(plan))
    elif name == "split":
        inputs["the data folder"] = digest(_contents(Path(plan.data), ("*", "*/*")))
        if other := plan.settings["train_data"]:
            inputs["train_data"] = digest(_contents(Path(other), ("*",)))
        if plan.settings["protocol.name"] == "parthasarathy":  # which goes by durations
            inputs["the audio"] = digest(*_audio_signatures(Path(plan.data)))
    elif name == "feats":
        inputs["the audio"] = digest(*_audio_signatures(data))
    elif name == "embeddings":
        inputs["the embeddings or the encoder"] = digest(*_foreign_files(plan))
    elif name == "report":
        scores = sorted(Path(plan.exp).glob("**/scores/*/scores"))
        inputs["the scores"] = digest(*map(file_digest, scores))
    return Stamp(settings, inputs)


def _lock(plan: Plan) -> None:
    for _ in range(20):  # the steps of a run that was just killed take a moment to go
        try:
            return fcntl.flock(EXP_LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.1)
    raise EmosvError(f"another run is using {plan.exp}. Let it end, or choose another --exp")


def _wait_for_shared_folders(plan: Plan) -> None:
    """Experiments may share a download and a data folder. One at a time fills and reads them."""
    for lock in [CORPUS_LOCK] * plan.downloads + [DATA_LOCK]:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("waiting for another run to finish stage 1", flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)


def _has_work(plan: Plan, name: str) -> bool:
    """A stage with nothing to do is stamped all the same, and its step is spared the start."""
    settings = plan.settings
    return {
        "envelopes": bool(settings["envelope.cepstra"]) and settings["features.cepstra"] > 1,
        "moments": bool(settings["moments.cepstra"]),
        "embeddings": bool(settings["embeddings"] or settings["encoder"]),
        "dictionaries": any(
            system in settings["systems"] for system in ("src", "aasr", "aasr_plda")
        ),
        "calibration": "final" in settings["systems"],
    }.get(name, True)


def _write_config(plan: Plan) -> None:
    """The settings that the steps read. A file of the user's own under that name is not touched."""
    path = Path(plan.exp, "config.yaml")
    if path.exists() and not path.read_bytes().startswith(CONFIG_HEADER.encode()):
        raise EmosvError(f"{path} was not made by this recipe. Move it, or choose another --exp")
    write_text(path, CONFIG_HEADER + plan.config_yaml)


def close_stage(plan: Plan, name: str) -> None:
    _folder(plan, name).finish(tidy=name != "corpus")


def open_stage(plan: Plan, name: str) -> bool:
    """Whether the stage must run now. If so, it is marked unfinished."""
    stage, folder = STAGES[name], _folder(plan, name)
    if stage.number > plan.last or (name == "corpus" and not plan.downloads):
        return False
    _lock(plan)
    if stage.number <= 1 and not plan.keeps_data:
        _wait_for_shared_folders(plan)
    before_first = plan.first is not None and stage.number < plan.first
    has_data = Path(plan.data, "test").is_dir()
    if name in ("corpus", "data") and (plan.keeps_data or (before_first and has_data)):
        return False  # the data folder is taken as it stands, with any edits by hand
    wanted = _wanted(plan, name)
    reason = folder.why_stale(wanted, allow_edits=before_first or name == "data")
    if plan.first is not None and not before_first:
        reason = ""
    elif reason is None:
        if not before_first and _has_work(plan, name):
            print(f"stage {stage.number}: {stage.title}: up to date")
        return False
    elif before_first and name != "split":
        raise EmosvError(
            f"stage {stage.number} ({stage.title}) is not current: {reason}. "
            f"Start from --stage {stage.number}, or leave --stage out"
        )
    why = f" (as {reason})" if reason and folder.read() else ""
    folder.begin(wanted)
    _write_config(plan)
    if _has_work(plan, name):
        print(f"stage {stage.number}: {stage.title}{why}")
        return True
    close_stage(plan, name)
    return False


def current_plan() -> Plan:
    return Plan(**json.loads(os.environ["EMOSV_PLAN"]))
