"""Several data folders side by side, where two corpora may give two people one name."""

import itertools
import os
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from emosv.corpus.finding import make_id
from emosv.corpus.parts import About
from emosv.io.data import PARTS, Utterance, by_speaker


def _corpus_folder(folder: Path) -> Path:
    folder = folder.resolve()
    return folder.parent if folder.name in ("all", *PARTS) else folder


def corpus_about(path: Path) -> About:
    """Describe a table, or the corpus that a folder is or is a part of."""
    return About(path.stem) if path.is_file() else About.read(_corpus_folder(path))


def _audio_folder(utterance: Utterance) -> str:
    """Return the folder named after the speaker that holds the audio, or else the audio's own."""
    names = os.path.dirname(utterance.audio).split("/")
    named = (depth for depth, name in enumerate(names, 1) if make_id(name) == utterance.speaker)
    return "/".join(names[: max(named, default=len(names))])


def _identifiers(corpus: Path, utterances: Sequence[Utterance]) -> Iterator[Hashable]:
    """Yield what a speaker shares with no other person."""
    for utterance in utterances:
        yield utterance.speaker, corpus
        yield utterance.speaker, _audio_folder(utterance)
        yield utterance.audio, utterance.span, utterance.channel


def _free_name(prefix: str, name: str, taken: Container[str]) -> str:
    prefixes = itertools.chain([prefix], (f"{prefix}{number}" for number in itertools.count(2)))
    return next(new for each in prefixes if (new := f"{each}-{name}").lower() not in taken)


def _keep_speakers_apart(
    corpora: Sequence[tuple[Path, Sequence[Utterance]]], prefixes: Sequence[str], grouped: bool
) -> Iterator[dict[str, str]]:
    """Return the new names of each corpus's speakers."""
    people, taken = dict[Hashable, str](), set[str]()
    in_use = {u.speaker.lower() for _, utterances in corpora for u in utterances}
    for (folder, utterances), prefix in zip(corpora, prefixes, strict=True):
        corpus, names, met = _corpus_folder(folder), dict[str, str](), dict[Hashable, str]()
        for speaker, spoken in by_speaker(utterances).items():
            identifiers = list(_identifiers(corpus, spoken))
            name = next((people[key] for key in identifiers if key in people), None)
            if not name:
                is_prefixed = speaker.lower() in taken or (grouped and taken)
                name = _free_name(prefix, speaker, in_use) if is_prefixed else speaker
            names[speaker] = name
            in_use.add(name.lower())
            met |= dict.fromkeys(identifiers, name)
        people = met | people
        taken |= {name.lower() for name in names.values()}
        yield names


def keep_apart(
    corpora: Iterable[tuple[Path, Sequence[Utterance]]], grouped: bool = False
) -> list[list[Utterance]]:
    """Return each data folder's utterances, in order, renamed so that all of them can share one
    folder.

    A speaker is one of an earlier folder if they share a recording, or if they share their name
    and either a corpus (as its train/ and test/ do) or a folder of audio. Any other speaker whose
    name is taken gets the corpus's name in front, as do that speaker's ids. So does an id or a
    recording's name that is taken by other audio. With `grouped`, every new speaker after the first
    folder's gets that prefix, so that each corpus's speakers are neighbours in order of name.
    """
    corpora = list(corpora)
    prefixes = [make_id(corpus_about(folder).name) for folder, _ in corpora]
    speakers = _keep_speakers_apart(corpora, prefixes, grouped)
    sources, renamed = dict[str, str](), []  # the audio of each id and recording

    def key(name: str, audio: str, prefix: str) -> str:
        while sources.setdefault(name, audio) != audio:
            name = f"{prefix}-{name}"
        return name

    for (_, utterances), prefix, names in zip(corpora, prefixes, speakers, strict=True):
        part = []
        for u in utterances:
            speaker = names[u.speaker]
            # Kaldi wants ids to sort as their speakers do.
            lead = speaker.removesuffix(u.speaker) if speaker.endswith(u.speaker) else ""
            segment = u.segment and replace(u.segment, recording=key(u.recording, u.audio, prefix))
            part.append(
                replace(u, id=key(lead + u.id, u.audio, prefix), speaker=speaker, segment=segment)
            )
        renamed.append(part)
    return renamed
