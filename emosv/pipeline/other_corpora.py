"""Corpora that an experiment reads beside its own, whose speakers stay apart."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from emosv.corpus.joining import keep_apart
from emosv.corpus.named import read_corpus
from emosv.errors import EmosvError
from emosv.io.data import Utterance
from emosv.pipeline.step import log


def read_others(paths: Sequence[str], data_dir: Path, corpus: list[Utterance]) -> list[Utterance]:
    """Return their training speech. A speaker has a name of `corpus` only if they are that person.

    Ids change only where these corpora clash with one another, as imported vectors go by them.
    """
    others = [(Path(path), read_corpus(Path(path)).for_training) for path in paths]
    if empty := [path for path, utterances in others if not utterances]:
        raise EmosvError(f"{empty[0]} has parts, and none of them is `train`")
    # Calibration's folds and the shared channels take neighbours, who should share a corpus.
    is_several = len(others) > 1
    _, *apart = keep_apart([(data_dir, corpus), *others], grouped=is_several)
    renamed = {u.speaker for u in apart[0]} - {u.speaker for u in corpus + others[0][1]}
    if renamed and not is_several:
        log.warning(
            "%d speaker(s), such as %s, are taken to differ from their namesakes here",
            len(renamed),
            min(renamed),
        )
    pairs = zip(chain(*keep_apart(others)), chain(*apart), strict=True)
    return list({u.id: replace(u, speaker=named.speaker) for u, named in pairs}.values())
