"""A corpus given as a folder for each speaker, with no table."""

import filecmp
import re
from collections.abc import Sequence
from pathlib import Path

from emosv.corpus.finding import distinct_takes, make_id, take_names
from emosv.errors import EmosvError
from emosv.io.audio_files import find_files, is_audio
from emosv.io.data import Utterance, read_genders, require_one_spelling
from emosv.io.labels import EMOTIONS, NEUTRAL, UNKNOWN, emotion_name


def _is_nested_copy(corpus: Path, path: Path) -> bool:
    """Return whether the file is also higher up.

    That happens when an archive was unpacked into its own copy.
    """
    higher = (corpus.joinpath(*path.parts[skip:]) for skip in range(1, len(path.parts) - 1))
    return any(other.is_file() and filecmp.cmp(corpus / path, other, False) for other in higher)


def _emotion_in_name(path: Path) -> str:
    named = {emotion_name(word) for word in re.findall(r"[^\W\d_]+", path.stem)} & EMOTIONS
    return named.pop() if len(named) == 1 else UNKNOWN


def _emotions(paths: Sequence[Path]) -> list[str]:
    """Take emotions from the folders within each speaker's, or else from words in the file names.

    Either must name some speech neutral. Else they are sessions, say, and no emotion is known.
    """
    by_folder = [emotion_name(path.parts[1]) if len(path.parts) > 2 else UNKNOWN for path in paths]
    for emotions in (by_folder, [_emotion_in_name(path) for path in paths]):
        if NEUTRAL in emotions:
            return emotions
    return [UNKNOWN] * len(paths)


def _require_speaker_folders(corpus: Path, paths: Sequence[Path]) -> None:
    layout = "Each speaker needs a folder there, as in ada/neutral/01.wav; or use --corpus table"
    if loose := [path for path in paths if len(path.parts) == 1]:
        raise EmosvError(f"{loose[0]} lies in {corpus} itself. {layout}")
    folders = sorted({path.parts[0] for path in paths})
    if len(folders) < 2:
        raise EmosvError(f"{corpus} holds {len(folders)} folder(s) with audio. {layout}")
    if NEUTRAL in map(emotion_name, folders) or {"train", "test"} <= set(map(str.lower, folders)):
        raise EmosvError(f"the folders of {corpus} are {', '.join(folders[:8])}. {layout}")
    require_one_spelling((folder, str(corpus)) for folder in folders)


def read_speaker_folders(corpus: Path) -> list[Utterance]:
    """Return the audio at any depth in each speaker's folder.

    A spk2gender may lie beside the folders.
    """
    corpus = corpus.absolute()
    files = distinct_takes(find_files(corpus, is_audio))
    paths = [path.relative_to(corpus) for path in files]
    paths = [path for path in paths if not _is_nested_copy(corpus, path)]
    _require_speaker_folders(corpus, paths)
    genders = read_genders(corpus, {make_id(path.parts[0]) for path in paths})
    return [
        Utterance(
            id=make_id(*name.parts),
            speaker=make_id(path.parts[0]),
            audio=str(corpus / path),
            emotion=emotion,
            gender=genders.get(make_id(path.parts[0]), UNKNOWN),
        )
        for path, name, emotion in zip(paths, take_names(paths), _emotions(paths), strict=True)
    ]
