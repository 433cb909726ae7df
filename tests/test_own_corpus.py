"""A corpus as people have it: a table, a folder for each speaker, or Kaldi folders."""

import runpy

import pytest
from helpers import ROOT, script

from emosv.corpus import About, read_parts
from emosv.corpus.folders import read_speaker_folders
from emosv.corpus.table import read_corpus_table
from emosv.errors import EmosvError
from emosv.io.data import Utterance, read_data, write_data

TAKES = [(s, e, n) for s in ("A B", "c", "d", "e") for e in ("NEU", "Angry") for n in (1, 2)]


def touch(folder, names):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name.removeprefix("again/"))
    return folder


def table(folder, header="Path;Speaker;Emotion", more=lambda *take: [], takes=TAKES):
    """A CSV as Excel saves it on Windows, with `more` cells for each take."""
    touch(folder, [f"{e}/{n} é/{s}.wav" for s, e, n in takes])
    rows = [";".join([f"{e}\\{n} é\\{s}.wav", s, e, *more(s, e, n)]) for s, e, n in takes]
    (folder / "list.CSV").write_text("\n".join([header, *rows]))
    return folder


def prepare(kind, corpus, **options):
    data = corpus.with_name(f"{corpus.name}-data")
    runpy.run_path(ROOT / f"local/prepare_{kind}.py")["prepare"](corpus, data, **options)
    parts, trials = read_parts(data)
    return parts, trials, About.read(data)


def sizes(parts):
    return [len(parts[name]) for name in ("train", "enroll", "test")]


def test_a_table_with_no_split_is_split_by_lot(tmp_path):
    parts, _, about = prepare("table", table(tmp_path))
    assert sizes(parts) == [8, 2, 6] and not about.own_parts
    assert {u.emotion for u in parts["enroll"]} == {"neutral"}
    assert not {u.speaker for u in parts["train"]} & {u.speaker for u in parts["test"]}


def test_too_few_speakers_to_split_are_all_tested(tmp_path):
    prepare("table", table(tmp_path))
    assert sizes(prepare("table", table(tmp_path, takes=TAKES[:12]))[0]) == [0, 3, 9]


def test_a_given_split_is_followed(tmp_path):
    split = {"A B": "Train", "c": "dev", "d": "test", "e": "TEST"}
    table(tmp_path, "Path;Speaker;Emotion;Split", lambda speaker, *_: [split[speaker]])
    parts, _, about = prepare("table", tmp_path)
    assert sizes(parts) == [4, 2, 6] and parts["train"][0].speaker == "A_B" and about.own_parts


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("split", ["train", ""], "CSV:3: 'split' is empty here and not in other rows"),
        ("gender", ["F", "Male"], "CSV:3: speaker 'A B' is male here and female above"),
    ],
)
def test_a_cell_that_leaves_doubt(tmp_path, column, cells, message):
    table(tmp_path, f"path;speaker;emotion;{column}", lambda _s, _e, n: [cells[n - 1]])
    with pytest.raises(EmosvError, match=message):
        read_corpus_table(tmp_path)


def test_two_spellings_of_a_speaker_in_a_table(tmp_path):
    with pytest.raises(EmosvError, match="is speaker 'C' also 'c'"):
        read_corpus_table(table(tmp_path, takes=[*TAKES, ("C", "sad", 1)]))


@pytest.mark.parametrize("split", ["", "test"])
def test_nobody_enrols_on_other(tmp_path, split):
    takes = [(s, e, n) for s in "abcd" for e in ("calm", "anger", "other") for n in (1, 2)]
    table(tmp_path, "path;speaker;emotion;split", lambda *_: [split], takes)
    with pytest.raises(EmosvError, match="labelled 'neutral', and the labels are: anger, calm"):
        prepare("table", tmp_path)


def test_a_speaker_with_no_neutral_speech_is_only_an_impostor(tmp_path):
    takes = [*TAKES[4:12], ("x", "other", 1), ("x", "other", 2)]
    parts = prepare("table", table(tmp_path, takes=takes))[0]
    assert [u.speaker for u in parts["enroll"]] == ["c", "d"] and parts["test"][-1].speaker == "x"


def test_gender_and_other_columns_reach_the_data_folder(tmp_path, capsys):
    def more(speaker, emotion, number):
        gender = {"A B": "F", "c": "Male", "d": "non-binary", "e": "n/a"}[speaker]
        return [
            gender if number == 1 else "",
            f'"far\n{number}"',
            "1.0",
            "" if number == 1 else "x",
        ]

    table(tmp_path, "path;speaker;emotion;Gender;../Mic type;spk;Notes", more)
    prepare("table", tmp_path)
    assert "../Mic type, spk, Notes" in capsys.readouterr().out
    folder = tmp_path.with_name(f"{tmp_path.name}-data") / "all"
    assert (folder / "spk2gender").read_text() == "A_B f\nc m\nd non-binary\n"
    first, *_, last = read_data(folder)
    assert (first.gender, first.labels) == ("female", {"mic_type": "far 1", "spk_label": "1"})
    assert (last.gender, last.labels["notes"]) == ("unknown", "x")
    prepare("table", table(tmp_path))
    assert {(u.gender, len(u.labels)) for u in read_data(folder)} == {("unknown", 0)}


def test_titles_of_ones_own_and_an_audio_root(tmp_path):
    takes = [(s, e) for s in "abcd" for e in ("neutral", "fear")]
    audio = touch(tmp_path / "audio", [f"x/{s}/{e}.{k}" for s, e in takes for k in ("mp3", "wav")])
    rows = "".join(f"{e},{s},{e},f,x\n" for s, e in takes)
    (sheet := tmp_path / "a.csv").write_text(f"file_id,speaker_id,label,sex,speaker\n{rows}")
    command = "local/prepare_table.py", sheet, tmp_path / "data"
    assert "--columns path=" in script(*command, ok=False)
    assert "That name comes first" in script(*command, "--columns", "file_id=path", ok=False)
    columns = "path=file_id, speaker=Speaker ID,emotion=label,gender=sex"
    assert ": speaker" in script(*command, "--columns", columns, "--audio-root", audio)
    first = read_data(tmp_path / "data/all")[0]
    assert (first.id, first.audio, first.emotion) == ("a-fear", f"{audio}/x/a/fear.wav", "fear")
    assert (first.gender, first.labels) == ("female", {"speaker_label": "x"})


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("1", {}, "could be .*x/1.wav or .*y/1.wav"),
        ("z/1.wav", {}, "no file .*--audio-root"),
        ("x/1", {"emotion": "label"}, "no column 'label'"),
    ],
)
def test_a_name_that_fits_no_file_or_two(tmp_path, name, columns, message):
    (touch(tmp_path, ["x/1.wav", "y/1.wav"]) / "a.csv").write_text(f"path,speaker\n{name},ada")
    with pytest.raises(EmosvError, match=message):
        read_corpus_table(tmp_path, columns)


@pytest.mark.parametrize(
    ("layout", "emotions"),
    [
        ("{s}/{e}/{n}.wav", {"neutral", "anger"}),
        ("{s}/day {n}/take{n}_{e}.M4A", {"neutral", "anger"}),
        ("{s}/day {n}/{e}x sad.flac", {"unknown"}),
    ],
)
def test_a_folder_for_each_speaker(tmp_path, layout, emotions):
    names = [layout.format(s=s, e=e, n=n) for s, e, n in TAKES]
    touch(tmp_path, [*names, *(f"again/{name}" for name in names), "c/._x.wav", "c/notes.txt"])
    (tmp_path / "spk2gender").write_text("A_B f\nc m")
    utterances = read_speaker_folders(tmp_path)
    assert len(utterances) == 16 and {u.emotion for u in utterances} == emotions
    genders = {u.speaker: u.gender for u in utterances}
    assert genders == {"A_B": "female", "c": "male", "d": "unknown", "e": "unknown"}
    assert len(prepare("folders", tmp_path)[0]["train"]) == 8


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.wav", "b/1.wav", "2.wav"], "2.wav lies in"),
        (["wav/a/1.wav", "wav/b/1.wav"], r"holds 1 folder"),
        (["Neutral/a/1.wav", "Sad/a/1.wav"], "are Neutral, Sad"),
        (["a/1.wav", "b/1\nx touch y |\n.wav"], "line break"),
    ],
)
def test_folders_that_are_not_speakers(tmp_path, names, message):
    with pytest.raises(EmosvError, match=message):
        write_data(tmp_path / "data", read_speaker_folders(touch(tmp_path, names)))


def kaldi(folder, *speakers):
    names = [(speaker, f"{speaker}/{number}.wav") for speaker in speakers for number in (1, 2)]
    touch(folder, [name for _, name in names])
    write_data(folder, [Utterance(f"{s}-{name[-5]}", s, name) for s, name in names])


@pytest.mark.parametrize(
    "lines", ["a-1 a-2 target\na-1 b-2 nontarget", "1 a/1.wav a/2.wav\n0 a/1.wav b/2.wav"]
)
@pytest.mark.parametrize(
    ("kind", "part", "training"), [("kaldi", "test", 0), ("kaldi", "", 2), ("folders", "", 2)]
)
def test_trials_as_pairs_of_recordings_name_the_parts(tmp_path, kind, part, training, lines):
    kaldi(tmp_path / part, "a", "b", "c")
    (tmp_path / "pairs").write_text(lines)
    parts, trials, about = prepare(kind, tmp_path, trials=tmp_path / "pairs")
    assert sizes(parts) == [training, 1, 2] and about.own_parts
    assert (trials.model_ids, trials.test_ids) == (["a-1"], ["a-2", "b-2"])
    assert trials.is_target.tolist() == [True, False]


def test_a_speaker_never_enrols_on_the_tests(tmp_path):
    kaldi(tmp_path / "test", "a", "b")
    (tmp_path / "trials").write_text("a a-2 target\na b-2 nontarget")
    with pytest.raises(EmosvError, match="names the speaker 'a'"):
        prepare("kaldi", tmp_path)


def test_kaldi_folders_need_no_train_and_keep_their_labels(tmp_path):
    for part in ("enroll", "test"):
        kaldi(tmp_path / part, "a", "b")
    tables = {
        "spk2gender": "b f",
        "utt2lang": "b-2 de",
        "utt2dur": "b-2 1.5",
        "utt2spk.old": "b-2 x",
    }
    for name, text in tables.items():
        (tmp_path / "test" / name).write_text(text)
    parts = prepare("kaldi", tmp_path)[0]
    assert sizes(parts) == [0, 4, 4]
    assert (parts["test"][-1].gender, parts["test"][-1].labels) == ("female", {"lang": "de"})


@pytest.mark.parametrize("tested", [["ada"], ["Ada", "ada"]])
def test_two_spellings_of_a_speaker_in_kaldi_folders(tmp_path, tested):
    kaldi(tmp_path / "enroll", "Ada", "bob")
    kaldi(tmp_path / "test", *tested)
    with pytest.raises(EmosvError, match=r"test/utt2spk.*is speaker 'ada' also 'Ada'"):
        read_parts(tmp_path)
