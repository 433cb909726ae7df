import os
import shutil

import pytest
from helpers import recipe
from hypothesis import settings

from emosv.corpus import divide
from emosv.corpus.synthetic import write_corpus
from emosv.io.data import PARTS, write_data

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def temporary_cache(tmp_path_factory):
    """No test reads or fills the user's cache of embeddings."""
    os.environ["EMOSV_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def part_of(utterance):
    if utterance.speaker <= "s10":
        return "train"
    if utterance.text > "t02":
        return "test"
    return "enroll" if utterance.emotion == "neutral" else None


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Kaldi folders of 16 synthetic voices, under a name with a space and an accent."""
    folder = tmp_path_factory.mktemp("corpus") / "mes données"
    parts = divide(write_corpus(folder / "audio", voices=16, sentences=6), part_of)
    for part in PARTS:
        write_data(folder / part, parts[part])
    return folder


@pytest.fixture(scope="session")
def finished(corpus, tmp_path_factory):
    """A whole run, with data/ and exp/ inside. Tests only read it."""
    work = tmp_path_factory.mktemp("finished") / "a run"
    (work.parent / "output").write_text(recipe(corpus, work, "--nj", 2))
    return work


@pytest.fixture
def work(finished, tmp_path):
    """A copy of that run to change."""
    return shutil.copytree(finished, tmp_path / "work")


@pytest.fixture
def corpus_copy(corpus, tmp_path):
    """A copy of the corpus's tables to change. The audio stays where it is."""
    return shutil.copytree(corpus, tmp_path / "corpus", ignore=shutil.ignore_patterns("audio"))
