"""Tables, archives, sheets and configs, as people really save them."""

import json
import pickle

import numpy as np
import pytest
from helpers import ROOT, call, needs_kaldi, settings
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from emosv.config.loading import leaves, load_config, to_tree
from emosv.errors import EmosvError
from emosv.io import archives
from emosv.io.data import Utterance, read_data, write_data
from emosv.io.labels import ATTRIBUTES, emotion_name
from emosv.io.sheets import read_sheet
from emosv.io.tables import read_table
from emosv.io.trials import read_trials

keys = st.text("abé_1-$<語", min_size=1, max_size=6)
vectors = arrays.arrays(np.float32, 3, elements=st.floats(-1e6, 1e6, width=32))


@given(
    st.dictionaries(keys, st.lists(keys, max_size=3).map(" ".join)),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    st.sampled_from([" ", "\t", "  \t"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_an_untidy_table_reads_as_a_clean_one(tmp_path_factory, table, ending, gap, encoding):
    path = tmp_path_factory.mktemp("table") / "table"
    path.write_bytes(
        ending.join(key + gap + value for key, value in table.items()).encode(encoding)
    )
    assert read_table(path) == table


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "text").write_bytes("é x".encode("utf-16"))
    with pytest.raises(EmosvError, match="UTF-8"):
        read_table(tmp_path / "text")


def test_spellings_of_an_emotion():
    assert {emotion_name(label) for label in ("Neutral", "NEU", "neutral")} == {"neutral"}
    assert emotion_name("angry") == emotion_name("ANGER") != emotion_name("elation")


def folder(path, **tables):
    tables = {"wav_scp": "1_2 a |\n13_1 b |", "utt2spk": "1_2 1\n13_1 13"} | tables
    for name, text in tables.items():
        (path / name.replace("_", ".")).write_text(text)
    return path


def test_ids_that_sort_against_their_speakers(tmp_path):
    assert [(u.id, u.speaker) for u in read_data(folder(tmp_path))] == [
        ("13_1", "13"),
        ("1_2", "1"),
    ]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"utt2spk": "1_2 1\n13_1 13\n1_2 1"}, "utt2spk:3: '1_2' is already on line 1"),
        ({"utt2spk": "1_2 1"}, "wav.scp:2: '13_1' is not in .*utt2spk"),
        ({"utt2spk": "1_2 1\n13_1"}, "utt2spk:2: '13_1' must be followed by"),
        ({"utt2emo": "13_1 sad"}, "utt2spk:1: '1_2' is not in .*utt2emo"),
        ({"utt2avd": "1_2 4 4 4\n13_1 0.2 4 4"}, "utt2avd:2: arousal '0.2' is outside 1-7"),
        ({"segments": "1_2 1_2 0 1\n13_1 r 0 1"}, "segments:2: 'r' is not in"),
        ({"segments": "1_2 1_2 0 1\n13_1 1_2 3 1"}, "segments:2: '13_1' cannot run"),
        ({"wav_scp": "1_2 a |\n13_1 gone.wav"}, "wav.scp:2: '13_1' names 'gone.wav'"),
    ],
)
def test_a_fault_is_given_with_file_line_and_id(tmp_path, tables, message):
    with pytest.raises(EmosvError, match=message):
        read_data(folder(tmp_path, **tables), check_audio=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("7 1_2 target", "'7' is not an enrolled speaker"),
        ("1 x target", "'x' is not a test utterance"),
        ("1 1_2 TARGET", "'1 1_2' is already on line 1"),
        ("1 13_1 maybe", "'1 13_1 maybe' is not: enrolment"),
    ],
)
def test_a_bad_trial(tmp_path, line, message):
    utterances = read_data(folder(tmp_path, trials=f"1 1_2 target\n\n{line}"))
    with pytest.raises(EmosvError, match=f"trials:3: {message}"):
        read_trials(tmp_path / "trials", utterances, utterances)


def test_colliding_ids_are_reported(tmp_path):
    with pytest.raises(EmosvError, match=r"a b\.wav and a_b\.wav would share"):
        write_data(tmp_path, [Utterance("a_b", "s", "a b.wav"), Utterance("a_b", "s", "a_b.wav")])


@given(st.dictionaries(keys, vectors, min_size=1), st.data())
def test_archives_round_trip_and_a_cut_one_never_misleads(tmp_path_factory, table, data):
    ark = tmp_path_factory.mktemp("my arks") / "a.ark"
    archives.write_scp(ark.with_suffix(".scp"), archives.write_ark(ark, table.items()))
    np.testing.assert_equal(archives.read_vectors(ark.with_suffix(".scp")), table)
    np.testing.assert_equal(archives.read_foreign_vectors(ark), table)
    ark.write_bytes(ark.read_bytes()[: -data.draw(st.integers(1, 22))])
    with pytest.raises(EmosvError, match="refused the record"):
        archives.read_foreign_vectors(ark)


def test_pickles_and_commands_in_archives_do_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "a.ark").write_bytes(b"key PKL" + pickle.dumps(Trap()))
    (tmp_path / "a.scp").write_text(f"key touch {tmp_path}/ran |")
    for name in ("a.ark", "a.scp"):
        with pytest.raises(EmosvError):
            archives.read_foreign_vectors(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_text_vectors(tmp_path):
    (tmp_path / "a.ark").write_bytes(b"a  [ 0 0.5 ]\r\n\r\nb [ 1e-1 2 ]\n\n")
    np.testing.assert_equal(
        archives.read_foreign_vectors(tmp_path / "a.ark"),
        {"a": [0, 0.5], "b": np.float32([0.1, 2])},
    )
    (tmp_path / "a.ark").write_bytes(b"a [ 0 1 ]\na [ 1 2 ]\n")
    with pytest.raises(EmosvError, match="twice"):
        archives.read_foreign_vectors(tmp_path / "a.ark")


@needs_kaldi
@pytest.mark.parametrize(
    ("program", "scp"),
    [
        ("copy-feats", "feats/test/feats"),
        ("copy-feats", "extractor/test/stats"),
        ("copy-vector", "ivectors/test/ivector"),
    ],
)
def test_kaldi_reads_our_archives(finished, tmp_path, program, scp):
    source = finished / f"exp/{scp}.scp"
    call(program, f"scp:{source}", f"ark,scp:{tmp_path}/copy.ark,{tmp_path}/copy.scp")
    np.testing.assert_equal(
        archives.read_vectors(tmp_path / "copy.scp"), archives.read_vectors(source)
    )


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker,arousal\na.wav,Zoë,4.5",
        "\ufeffPath;SPEAKER;Arousal \r\na.wav;Zoë;4,5\r\n;;\r\n",
        "My corpus, v2\n\nspeaker\tnotes\tpath\tarousal\n\nZoë\tx\ta.wav\t4.5\n",
        'sep=,\n"path", "speaker", "arousal",\n"a.wav", "Zoe\u0308", "4,5",\n',
    ],
)
def test_sheets_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    (row,) = read_sheet(tmp_path / "a.csv", ["path", "speaker"], ["arousal"])
    assert (row["path"], row.word("speaker"), row.ratings(*ATTRIBUTES)[0]) == ("a.wav", "Zoë", 4.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,speaker,arousal\na.wav,s,4,5", "csv:2: 4 cells under 3"),
        ("path,talker\na.wav,s", "no column 'speaker'"),
        ("path,speaker,arrousal\na.wav,s,4", "did you mean 'arousal'"),
        ("path,speaker\na.wav,", "csv:2: 'speaker' is empty"),
    ],
)
def test_an_ambiguous_sheet(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(EmosvError, match=message):
        read_sheet(tmp_path / "a.csv", ["path", "speaker"], ["arousal"])


def test_numbers_and_names_as_spreadsheets_write_them(tmp_path):
    (tmp_path / "a.csv").write_text("speaker;arousal;valence\n12,0;３．５;n/a", encoding="utf-8")
    (row,) = read_sheet(tmp_path / "a.csv", ["speaker"], ATTRIBUTES)
    assert row.word("speaker") == "12"
    np.testing.assert_equal(row.ratings(*ATTRIBUTES), (3.5, np.nan, np.nan))


def test_config_values_as_people_type_them(tmp_path):
    (tmp_path / "a.yaml").write_bytes(
        b"\xef\xbb\xbfAASR: {penalty: 1e-2}\r\nfeatures:\r\n  normalise_mean: Yes\r\n"
    )
    config = settings("systems=plda,final", "augment.speeds=[]", config=tmp_path / "a.yaml")
    assert (config.aasr.penalty, config.features.normalise_mean) == (0.01, True)
    assert (config.systems, config.augment.speeds) == (("plda", "final"), ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ubm: {componets: 4}", "unknown setting 'ubm.componets'; did you mean 'ubm.components'"),
        ("ubm: {components: many}", "ubm.components='many'"),
        ("ubm: {components: 4}\nubm: {iterations: 2}", "yaml:2: 'ubm' is set twice"),
        ("features: {cepstra: 101}", "100 filters cannot give 101"),
        ("ubm:\n\tcomponents: 4", "not tabs"),
    ],
)
def test_a_bad_config(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(EmosvError, match=message):
        settings(config=tmp_path / "a.yaml")


def test_the_defaults_of_an_older_recipe_name_the_cure(tmp_path):
    older = (ROOT / "conf/default.yaml").read_text().replace("  shared_share:", "  # ")
    (tmp_path / "default.yaml").write_text(older)
    with pytest.raises(EmosvError, match=r"`final.shared_share`.*emosv new"):
        load_config(tmp_path / "default.yaml")


@pytest.mark.parametrize("name", ["chen_yang", "parthasarathy", "benchmark"])
def test_tuning_the_default_does_not_move_the_papers(name):
    pinned = json.loads((ROOT / "tests/data/pinned.json").read_text())
    resolved = dict(leaves(to_tree(settings(config=ROOT / f"conf/{name}.yaml"))))
    expected = pinned["common"] | pinned[name]
    assert {key: resolved[key] for key in expected} == expected


def test_overrides_for_one_corpus():
    chen, podcast = ROOT / "conf/chen_yang.yaml", ROOT / "conf/parthasarathy.yaml"
    assert settings(config=chen, corpus="masc").ubm.speech == "neutral"
    protocol = settings(config=podcast, corpus="cremad").protocol
    assert (protocol.speaker_seconds, protocol.enrolment_seconds) == (150, 50)
