"""A data folder's audio, utterance by utterance, with each recording opened once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.audio import Recording, open_audio
from emosv.io.data import Utterance
from emosv.io.tables import read_table


def by_recording(utterances: Sequence[Utterance]) -> list[list[Utterance]]:
    """Return the utterances of each recording and channel in order of time.

    They can then be decoded in one pass.
    """
    groups: dict[tuple[str, int | None], list[Utterance]] = {}
    for utterance in utterances:
        groups.setdefault((utterance.recording, utterance.channel), []).append(utterance)
    return [sorted(group, key=lambda utterance: utterance.span) for group in groups.values()]


def opened(groups: Sequence[list[Utterance]], data: Path) -> Iterator[tuple[Utterance, Recording]]:
    """Yield each utterance with its open recording.

    A fault is reported with its line of wav.scp.
    """
    for group in groups:
        try:
            with open_audio(group[0].audio, group[0].channel) as recording:
                for utterance in group:
                    recording.span(*utterance.span)
                    yield utterance, recording
        except EmosvError as error:
            where = read_table(data / "wav.scp").where(group[0].recording)
            raise EmosvError(f"{where}: '{group[0].recording}': {error}") from None
