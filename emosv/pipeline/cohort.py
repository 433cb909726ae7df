"""The cohort of AS-norm: the training speakers, or the part `cohort`, of named corpora."""

from pathlib import Path

from emosv.corpus.parts import Parts
from emosv.errors import EmosvError
from emosv.options import Config, listed
from emosv.pipeline.other_corpora import read_others
from emosv.pipeline.parts import COHORT

CURE = "Name other speakers with --set cohort.data=CORPUS"


def cohort_part(config: Config) -> str:
    return COHORT if config.cohort.data else "train"


def with_cohort(config: Config, data_dir: Path, parts: Parts) -> Parts:
    """Add the named corpora to the parts, and check the cohort before any audio is read."""
    evaluated = parts["enroll"] + parts["test"]
    if paths := listed(config.cohort.data):
        parts = parts | {COHORT: read_others(paths, data_dir, evaluated)}
    elif not config.asnorm:
        return parts
    speakers = {utterance.speaker for utterance in parts[cohort_part(config)]}
    if shared := speakers & {utterance.speaker for utterance in evaluated}:
        raise EmosvError(
            f"the cohort holds {len(shared)} evaluated speaker(s), such as {min(shared)}. {CURE}"
        )
    if len(speakers) < 2:
        raise EmosvError(f"AS-norm needs a cohort of two speakers or more. {CURE}")
    return parts
