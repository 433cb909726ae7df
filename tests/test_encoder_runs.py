"""run.sh on an encoder with no training, on several corpora, and on one channel of a call."""

import json

import numpy as np
import pytest
import soundfile
from helpers import ROOT, call, emosv, recipe, scores, script, settings, stages_run
from test_encoder import tiny_encoder

from emosv.augment.kinds import read_augmentations
from emosv.corpus import About, divide, write_parts
from emosv.errors import EmosvError
from emosv.io.archives import read_vectors
from emosv.io.data import Utterance, read_data, write_data
from emosv.pipeline.other_corpora import read_others
from emosv.runner.stamps import read_stamp


@pytest.fixture
def encoder(tmp_path):
    (path := tmp_path / "tiny.onnx").write_bytes(tiny_encoder(name="feats"))
    return path


def speakers(folder):
    return {utterance.speaker for utterance in read_data(folder)}


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_a_bare_encoder_scores_by_cosine_and_a_new_file_is_noticed(corpus, encoder, tmp_path):
    words = "--model", "tiny.onnx@wespeaker", "--stop-stage", 8
    recipe(corpus, tmp_path, *words, cwd=tmp_path)
    assert speakers(tmp_path / "exp/data/test") == speakers(corpus / "test")
    enroll, tests = (
        read_vectors(tmp_path / f"exp/from_model/{part}/embedding.scp")
        for part in ("enroll", "test")
    )
    model = unit(np.mean([unit(v) for key, v in enroll.items() if key.startswith("s11")], 0))
    scored = scores(tmp_path, "encoder_cosine")
    for key, vector in tests.items():
        assert scored["s11", key] == pytest.approx(model @ unit(vector), abs=1e-5)
    encoder.write_bytes(tiny_encoder(name="feats", scale=2))
    assert stages_run(recipe(corpus, tmp_path, *words, cwd=tmp_path)) == [1, 5, 8]


@pytest.mark.parametrize("streams", ["", "acoustics"])
def test_a_run_with_no_ivectors_makes_only_what_it_needs(corpus, encoder, tmp_path, streams):
    words = f"--set=encoder={encoder}", f"--set=streams={streams}", "--set=systems=plda,final"
    assert stages_run(recipe(corpus, tmp_path, *words)) == [1, 2, 5, 6, 7, 8, 9, 10]
    exp = tmp_path / "exp"
    assert not any((exp / name).exists() for name in ("ubm", "extractor", "ivectors"))
    assert all(copy.channel for copy in read_augmentations(exp / "feats/augmented/copies").values())
    assert "$exp/embeddings" in read_stamp(exp / "report/evaluate.stamp.json").command


def test_a_calibrated_encoder_is_a_packed_model(corpus, encoder, tmp_path):
    emosv("calibrate", "--model", encoder, "--out", tmp_path / "model", corpus / "train")
    recipe(corpus, tmp_path, "--model", tmp_path / "model")
    assert list(json.loads((tmp_path / "exp/results.json").read_text())["systems"]) == ["final"]


def test_a_bare_encoder_tests_every_speaker_of_a_known_corpus(corpus, encoder, tmp_path):
    everyone = [u for part in ("train", "enroll", "test") for u in read_data(corpus / part)]
    part_of = {u.id: part for part in ("train", "enroll", "test") for u in read_data(corpus / part)}
    write_parts(tmp_path / "data", divide(everyone, lambda u: part_of[u.id]), About("Known"))
    folders = "--data", tmp_path / "data", "--exp", tmp_path / "exp"
    words = "--corpus", "emodb", *folders, "--model", encoder, "--stage", 2, "--stop-stage", 2
    call(ROOT / "run.sh", *words)
    assert len(speakers(tmp_path / "exp/data/enroll") & speakers(tmp_path / "exp/data/test")) == 16


def test_an_experiment_is_named_after_its_encoder(encoder, tmp_path):
    emosv("new", mine := tmp_path / "recipe")
    names = {"campplus": "campplus", f"{encoder}@nemo": "tiny_nemo", "org/net/a.onnx": "a"}
    for model, name in names.items():
        printed = script(mine / "utils/parse_options.py", "--corpus", "emodb", "--model", model)
        assert f"exp={mine}/exp/emodb/with_{name}\n" in printed


def test_folders_of_noises_and_rooms_start_where_the_user_is(corpus, tmp_path):
    (tmp_path / "noises").mkdir()
    words = "--set", "augment.noises=noises", "--stop-stage", 1
    recipe(corpus, tmp_path, *words, cwd=tmp_path)
    assert settings(config=tmp_path / "exp/config.yaml").augment.noises == f"{tmp_path}/noises"
    output = recipe(corpus, tmp_path, "--set", "augment.rooms=rooms", cwd=tmp_path, ok=False)
    assert f"augment.rooms: there is no {tmp_path}/rooms" in output


def test_one_channel_of_stereo_calls_scores_as_its_mono_audio(corpus, encoder, tmp_path):
    chosen = [u for u in read_data(corpus / "train") if u.speaker <= "s03" and u.text <= "t02"]
    for utterance, other in zip(chosen, reversed(chosen), strict=True):
        samples, rate = soundfile.read(utterance.audio)
        call_audio = np.column_stack(
            [np.resize(soundfile.read(other.audio)[0], len(samples)), samples]
        )
        for name, audio in (("mono", samples), ("stereo", call_audio)):
            folder = tmp_path / name / "corpus" / utterance.speaker / utterance.emotion
            folder.mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / f"{utterance.text}.wav", audio, rate)

    def run(name, *words, **keywords):
        words = "--corpus", "folders", "--model", encoder, "--stop-stage", 8, *words
        return recipe(tmp_path / name / "corpus", tmp_path / name, *words, **keywords)

    assert "--channel" in run("stereo", ok=False)
    run("stereo", "--channel", 1)
    run("mono")
    stereo, mono = (scores(tmp_path / name, "encoder_cosine") for name in ("stereo", "mono"))
    assert stereo == mono and len(mono) > 20


def small_corpus(folder, *names):
    utterances = []
    for name in names:
        (audio := folder / "wav" / f"{name}.wav").parent.mkdir(parents=True, exist_ok=True)
        audio.touch()
        utterances.append(Utterance(name, name.split("-")[0], str(audio)))
    write_data(folder, utterances)
    return utterances


def test_several_corpora_keep_their_speakers_apart_and_together(tmp_path):
    tested = small_corpus(tmp_path / "tested", "01-a", "05-a")
    small_corpus(tmp_path / "one", "01-a", "03-a")
    small_corpus(tmp_path / "other", "01-a", "02-a")
    (table := tmp_path / "table.csv").write_text(
        f"path,speaker,split\n{tested[1].audio},eve,train\n{tested[0].audio},bob,test\n"
    )
    paths = [tmp_path / "one", tmp_path / "other", tmp_path / "one", table]
    training = read_others(paths, tmp_path / "tested", tested)
    # The table's `eve` is the tested speaker 05, and the run must be able to say so.
    assert [u.speaker for u in training] == ["one-01", "one-03", "other-01", "other-02", "05"]
    assert [u.id for u in training][:4] == ["01-a", "03-a", "other-01-a", "02-a"]
    table.write_text(f"path,speaker,split\n{tested[0].audio},bob,test\n")
    with pytest.raises(EmosvError, match="none of them is `train`"):
        read_others([table], tmp_path / "tested", tested)


def test_a_lone_path_keeps_its_comma(tmp_path):
    (tmp_path / "a, b").mkdir()
    assert settings(f"train_data={tmp_path}/a, b").train_data == f"{tmp_path}/a, b"
    assert settings(f"train_data={tmp_path}/a,b").train_data == (f"{tmp_path}/a", "b")
