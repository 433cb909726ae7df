"""An encoder's name, and finding its ONNX file on disk or on the Hugging Face hub."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from emosv.errors import EmosvError, missing_extra

ALIASES = {
    "campplus": (
        "csukuangfj/speaker-embedding-models/"
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
        "@rev:0743f301363dec56491a490f6d6cbc9d67f9a3bf"
        "@sha256:aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"
    )
}
TIMEOUT_S = 10
ON_HUB = re.compile(r"(\w[\w.-]*/[\w.-]+)(?<!\.onnx)(?:/(.+))?")  # the repository, and a file


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class EncoderName:
    """A file, OWNER/NAME[/FILE] on the hub or an alias, and then words that each follow an @."""

    source: str
    convention: tuple[str, ...] = ()  # the words that frontend/conventions.py reads
    revision: str | None = None
    sha256: str | None = None

    @classmethod
    def parse(cls, name: str) -> EncoderName:
        """A file wins over an alias, and keeps any @ that is part of its path."""
        source, words = name, list[str]()
        while not os.path.isfile(os.path.expanduser(source)):
            if source in ALIASES:
                source = ALIASES[source]
            elif match := re.fullmatch(r"(.+)@([\w-]+(?::[^@]*)?)", source):
                source, words = match[1], [match[2], *words]
            else:
                break
        pins = dict(word.split(":", 1) for word in words if word.startswith(("rev:", "sha256:")))
        convention = tuple(word for word in words if not word.startswith(("rev:", "sha256:")))
        if "sha256" in pins and not re.fullmatch(r"[0-9a-fA-F]{64}", pins["sha256"]):
            raise EmosvError(
                f"encoder '{name}': @sha256: must be followed by 64 hexadecimal digits"
            )
        if pins.get("rev") == "":
            raise EmosvError(f"encoder '{name}': @rev: must be followed by a commit, tag or branch")
        return cls(source, convention, pins.get("rev"), pins.get("sha256", "").lower() or None)

    def __str__(self) -> str:
        pins = {"rev": self.revision, "sha256": self.sha256}
        return "@".join(
            [self.source, *self.convention, *(f"{k}:{v}" for k, v in pins.items() if v)]
        )

    def pinned(self) -> EncoderName:
        """Return a local file's name with its digest, which changes with the file."""
        if self.sha256 or not os.path.isfile(self.source):
            return self
        return replace(self, sha256=sha256_of(Path(self.source)))


def _cached(hub: Any, repository: str, file: str | None, revision: str | None) -> dict[str, Path]:
    """Return the .onnx files of a revision in the client's cache, or just the named file."""
    if file:
        found = hub.try_to_load_from_cache(repository, file, revision=revision)
        return {file: Path(found)} if isinstance(found, str) else {}
    with suppress(FileNotFoundError):
        folder = hub.snapshot_download(
            repository, revision=revision, allow_patterns="*.onnx", local_files_only=True
        )
        return {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*.onnx")}
    return {}


def _pinned_copies(
    hub: Any, repository: str, file: str | None, name: EncoderName
) -> Iterator[Path]:
    """Cached files that the hub cannot have changed. A branch or a tag may have moved."""
    if name.sha256:
        for revision in dict.fromkeys([name.revision, None]):
            copies = _cached(hub, repository, file, revision).values()
            yield from (path for path in copies if sha256_of(path) == name.sha256)
    elif re.fullmatch(r"[0-9a-f]{40}", name.revision or ""):
        cached = _cached(hub, repository, file, name.revision)
        if len(cached) == 1:
            yield from cached.values()


def _download(repository: str, file: str | None, name: EncoderName) -> Path:
    """Fetch from the hub or from its client's cache.

    The cache serves if the file is pinned or the hub does not answer.
    """
    try:
        import huggingface_hub as hub
    except ImportError:
        raise missing_extra("encoder") from None

    def listing() -> list[str]:
        try:
            # Offline this fails at once, where list_repo_files tries again for half a minute.
            found = hub.model_info(repository, revision=name.revision, timeout=TIMEOUT_S).siblings
            return [entry.rfilename for entry in found or [] if entry.rfilename.endswith(".onnx")]
        except Exception:
            if cached := _cached(hub, repository, None, name.revision):
                return list(cached)
            raise

    try:
        if copy := next(_pinned_copies(hub, repository, file, name), None):
            return copy
        if len(files := [file] if file else listing()) == 1:
            return Path(hub.hf_hub_download(repository, files[0], revision=name.revision))
    except Exception as cause:  # the hub's client passes on those of its HTTP library
        reason = str(cause.__cause__ or cause).strip().partition("\n")[0]
        raise EmosvError(
            f"the encoder is not a file or in the cache, and the hub did not give {repository}: "
            f"{reason}. Copy the .onnx file here by other means, and name it as the encoder"
        ) from None
    raise EmosvError(
        f"{repository} holds {len(files)} .onnx files; name one as {repository}/FILE. {files}"
    )


def find_encoder(text: str) -> Path:
    """Return the file of an `EncoderName`. A repository with no FILE must hold one .onnx file."""
    name = EncoderName.parse(text)
    if (path := Path(os.path.expanduser(name.source))).is_file():
        if name.revision:
            raise EmosvError(f"{path} is a file, and @rev: is for encoders on the hub alone")
    elif match := ON_HUB.fullmatch(name.source):
        path = _download(match[1], match[2], name)
    else:
        raise EmosvError(
            f"encoder '{name.source}' is neither a file, nor OWNER/NAME[/FILE] on the hub, "
            f"nor {' or '.join(ALIASES)}"
        )
    if name.sha256 and (found := sha256_of(path)) != name.sha256:
        raise EmosvError(
            f"{path.resolve()} has SHA-256 {found}, and the encoder's name asks for {name.sha256}. "
            "If it is damaged, delete it and fetch it again; if it is another model, mend the name"
        )
    return path
