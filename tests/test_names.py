"""Files and speakers whose names look alike: each is found, and none is lost or merged."""

import numpy as np
import pytest
import soundfile
from helpers import recipe, script, speech
from test_audio import encode
from test_own_corpus import prepare, touch

from emosv.cli.inputs import entries_of_names
from emosv.corpus.folders import read_speaker_folders
from emosv.corpus.table import read_corpus_table
from emosv.errors import EmosvError
from emosv.io.data import Segment, Utterance, read_data, write_data


def test_a_file_is_found_by_its_name_alone(tmp_path):
    touch(tmp_path, ["ada/a1.wav", "ada/a1.m4a", "ada/2.wav", "bob/2.wav"])
    assert entries_of_names(["a1.wav"], tmp_path) == {"a1.wav": tmp_path / "ada/a1.wav"}
    with pytest.raises(EmosvError, match=r"may be .*ada/2.wav or .*bob/2.wav"):
        entries_of_names(["2.wav"], tmp_path)
    (tmp_path / "a.csv").write_text("path,speaker\na1.wav,ada")
    assert read_corpus_table(tmp_path).utterances[0].audio == f"{tmp_path}/ada/a1.wav"


@pytest.fixture
def takes(tmp_path):
    """Ada has two takes of one length called 01. Bob has one take in three formats."""
    first, second = (np.resize(speech(seed), 32000) for seed in (0, 1))
    for speaker, other in (("ada", second), ("bob", first)):
        (tmp_path / speaker).mkdir()
        soundfile.write(tmp_path / speaker / "01.wav", first, 16000)
        (tmp_path / speaker / "01.m4a").write_bytes(encode("ipod", "aac", signal=other))
    (tmp_path / "bob/01.mp3").write_bytes(encode("mp3", "mp3", piped=True, signal=first))
    return tmp_path


def test_two_takes_of_one_name_are_kept_and_one_take_in_two_formats_counts_once(takes):
    assert {u.id: u.audio for u in read_speaker_folders(takes)} == {
        "ada-01.wav": f"{takes}/ada/01.wav",
        "ada-01.m4a": f"{takes}/ada/01.m4a",
        "bob-01": f"{takes}/bob/01.wav",
    }


def test_two_takes_of_one_name_in_a_table(takes):
    (takes / "a.csv").write_text("path,speaker\nada/01.wav,ada\nada/01.m4a,ada\n01,bob")
    found = [(u.id, u.audio[-10:]) for u in read_corpus_table(takes).utterances]
    assert found == [
        ("ada-01.wav", "ada/01.wav"),
        ("ada-01.m4a", "ada/01.m4a"),
        ("bob-01", "bob/01.wav"),
    ]
    (takes / "a.csv").write_text("path,speaker\nada/01,ada")
    with pytest.raises(EmosvError, match=r"could be .*01.wav or .*01.m4a"):
        read_corpus_table(takes)


def test_a_namesake_that_cannot_be_read_is_named(takes, caplog):
    (takes / "bob/01.mp4").write_text("no sound")
    assert len(read_speaker_folders(takes)) == 3 and "bob/01.mp4" in caplog.text


def test_spk2gender_takes_names_with_spaces(tmp_path):
    touch(tmp_path, [f"{name}/1.wav" for name in ("Ada Lovelace", "Ada", "Ada B King", "cy")])
    lines = "Ada Lovelace f\nAda\tm\nAda_B_King female\ncy not stated\ngone away f\n"
    (tmp_path / "spk2gender").write_text(lines)
    assert {u.speaker: u.gender for u in read_speaker_folders(tmp_path)} == {
        "Ada_Lovelace": "female",
        "Ada": "male",
        "Ada_B_King": "female",
        "cy": "not_stated",
    }
    (tmp_path / "spk2gender").write_text(f"{lines}Ada_Lovelace m")
    with pytest.raises(EmosvError, match="6: 'Ada_Lovelace' is already on line 1"):
        read_speaker_folders(tmp_path)


def data_folder(folder, audio, *names):
    """Of files such as 01/a.wav, whose first folder is the speaker."""
    touch(audio, [f"{name}.wav" for name in names])
    utterances = [
        Utterance(name.replace("/", "-"), name.split("/")[0], f"{audio}/{name}.wav")
        for name in names
    ]
    write_data(folder, utterances)
    return folder


def combined(out, *words):
    output = script("utils/combine_data.py", *words, out)
    return {u.id: u.speaker for u in read_data(out, check_audio=True)}, output


def test_namesakes_of_two_corpora_stay_apart(tmp_path):
    one = data_folder(tmp_path / "one", tmp_path / "wav1", "01/a", "Ada/a")
    two = data_folder(tmp_path / "two", tmp_path / "wav2", "01/b", "ada/b", "03/a")
    speakers, output = combined(tmp_path / "both", one, two)
    assert speakers == {
        "01-a": "01",
        "Ada-a": "Ada",
        "two-01-b": "two-01",
        "two-ada-b": "two-ada",
        "03-a": "03",
    }
    assert "5 speakers" in output and "two-01" in output and "--same-speakers" in output
    more = data_folder(tmp_path / "more", tmp_path / "wav3", "01/c")
    assert combined(tmp_path / "same", "--same-speakers", one, more)[0]["01-c"] == "01"


def test_ids_and_recordings_of_two_corpora_stay_apart(tmp_path):
    for name in ("a", "b"):
        audio = str(touch(tmp_path / name, ["call.wav"]) / "call.wav")
        write_data(tmp_path / name, [Utterance("1", name, audio, segment=Segment("call", 0, 1))])
    assert combined(tmp_path / "c", tmp_path / "a", tmp_path / "b")[0] == {"1": "a", "b-1": "b"}
    assert [u.recording for u in read_data(tmp_path / "c")] == ["call", "b-call"]


@pytest.mark.parametrize(
    ("folders", "audio"), [(("a", "b"), ("wav", "wav")), (("x/enroll", "x/test"), ("near", "far"))]
)
def test_a_speaker_in_two_parts_of_one_corpus_is_one_person(tmp_path, folders, audio):
    one = data_folder(tmp_path / folders[0], tmp_path / audio[0], "01/neutral/a")
    two = data_folder(tmp_path / folders[1], tmp_path / audio[1], "01/anger/a")
    assert set(combined(tmp_path / "both", one, two)[0].values()) == {"01"}


def test_training_on_a_namesake_is_no_overlap_but_on_the_tested_speaker_is(tmp_path):
    tested = touch(tmp_path / "tested", [f"{s}/{n}.wav" for s in ("01", "02") for n in "ab"])
    prepare("folders", tested)
    other = data_folder(tmp_path / "other", tmp_path / "wav", "01/a", "03/a")

    def split(training):
        words = "--stop-stage", 1, "--set", f"train_data={training}"
        return recipe(tmp_path / "tested-data", tmp_path / "work", *words)

    assert "in both" not in split(other)
    train = read_data(tmp_path / "work/exp/data/train")
    assert {u.id: u.speaker for u in train} == {"01-a": "other-01", "03-a": "03"}
    combined(tmp_path / "both", other, tmp_path / "tested-data/enroll")  # which renames one
    assert "2 speaker(s), such as 01, are in both" in split(tmp_path / "both")
