#!/usr/bin/env python3
"""Stage 5: another program's vectors, from an ark or an scp, as <part>/<name>.scp.

A key is an utterance's id, or the end of its audio's path, with or without the extension.
"""

import os
from collections.abc import Container, Iterator
from pathlib import Path

from emosv.augment.kinds import AUGMENTED
from emosv.errors import EmosvError
from emosv.io.archives import read_foreign_vectors, write_ark, write_scp
from emosv.io.data import Utterance
from emosv.io.tables import composed
from emosv.pipeline.arguments import Audio, Usable
from emosv.pipeline.parts import parts_in
from emosv.pipeline.step import Step, run_step
from emosv.pipeline.streams import usable_utterances


def possible_keys(utterance: Utterance) -> Iterator[str]:
    """Yield the keys that an utterance may have, the most specific first.

    A key holds no space, so a path's spaces are underscores.
    """
    yield utterance.id
    if not utterance.segment:
        folders = composed(utterance.audio).replace(" ", "_").split("/")
        for start in range(len(folders)):
            ending = "/".join(folders[start:])
            for key in (ending, os.path.splitext(ending)[0]):
                yield from (key, f"./{key}")


def match_keys(
    parts: dict[str, list[Utterance]], keys: Container[str], source: Path
) -> dict[str, dict[str, str]]:
    """Return each utterance's key, by part."""
    matched, owners = dict[str, dict[str, str]](), dict[str, Utterance]()
    for part, utterances in parts.items():
        found = {u.id: next((k for k in possible_keys(u) if k in keys), "") for u in utterances}
        if missing := [utterance for utterance in utterances if not found[utterance.id]]:
            raise EmosvError(
                f"{source} lacks {len(missing)} utterance(s) of {part}, such as '{missing[0].id}'. "
                f"Its key may be that id, or the end of {missing[0].audio}"
            )
        for utterance in utterances:
            owner = owners.setdefault(key := found[utterance.id], utterance)
            if (owner.audio, owner.span) != (utterance.audio, utterance.span):
                raise EmosvError(
                    f"{source}: '{key}' could be {owner.audio} or {utterance.audio}. Put more of "
                    "the path into the keys"
                )
        matched[part] = found
    return matched


def main(
    step: Step, name: str, source: Path, data_dir: Audio, feats_dir: Usable, stream_dir: Path
) -> None:
    vectors, parts = read_foreign_vectors(source), parts_in(feats_dir)
    usable = {p: usable_utterances(data_dir, feats_dir, p) for p in parts if p != AUGMENTED}
    keys = match_keys(usable, vectors, source)
    for part in step.parts_to_make(parts):
        matched = ((utterance, vectors[key]) for utterance, key in keys.get(part, {}).items())
        index = write_ark(stream_dir / part / f"{name}.1.ark", matched)
        write_scp(stream_dir / part / f"{name}.scp", index)


if __name__ == "__main__":
    run_step(main)
