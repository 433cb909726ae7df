"""Each corpus on a generated tree of its layout, and the folder tools."""

import pytest
from helpers import SHARED, needs_shared, script

from emosv.corpus import read_parts
from emosv.io.data import read_data

MASC_EMOTIONS = ("anger", "elation", "neutral", "panic", "sadness")


def prepare(corpus, tmp_path, files, ok=True):
    for name in files:
        (path := tmp_path / "my corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(files[name] if isinstance(files, dict) else "")
        path.with_name(f"._{path.name}").touch()
    output = script(f"local/prepare_{corpus}.py", tmp_path / "my corpus", tmp_path / "data", ok=ok)
    return read_parts(tmp_path / "data")[0] if ok else output


def sizes(parts):
    assert not {u.speaker for u in parts["train"]} & {
        u.speaker for u in parts["enroll"] + parts["test"]
    }
    assert {u.emotion for u in parts["enroll"]} <= {"neutral", "unknown"}
    return [len(part) for part in parts.values()]


def test_masc(tmp_path):
    speakers = [f"man_aff_spch/data/{number:03}" for number in (1, 18, 19, 68)]
    takes = [
        f"{e}/{name}"
        for e in MASC_EMOTIONS
        for name in ("utterance/2011", "utterance/2012", "phrase/1011")
    ]
    parts = prepare(
        "masc",
        tmp_path,
        [f"{s}/{t}.wav" for s in speakers for t in [*takes, "neutral/paragraph/301"]],
    )
    assert sizes(parts) == [22, 2, 20] and len({u.text for u in parts["test"]}) == 1


def test_esd(tmp_path):
    takes = [
        "Neutral/{}_000001",
        "Neutral/test/{}_000021",
        "Angry/{}_000351",
        "Angry/train/{}_000371",
    ]
    speakers = ("0001", "0006", "0015", "0020")
    parts = prepare(
        "esd",
        tmp_path,
        [f"Emotion Speech Dataset/{s}/{t.format(s)}.wav" for s in speakers for t in takes],
    )
    assert sizes(parts) == [8, 2, 4]
    assert {(u.emotion, u.text) for u in parts["test"]} == {("neutral", "20"), ("anger", "20")}


def test_ravdess(tmp_path):
    files = [
        f"Actor_{a}/03-01-{e}-01-{s}-01-{a}.wav"
        for a in (12, 13, 24)
        for e in ("01", "06")
        for s in ("01", "02")
    ]
    parts = prepare("ravdess", tmp_path, files)
    assert sizes(parts) == [4, 2, 4] and parts["test"][1].emotion == "fear"


def test_iemocap(tmp_path):
    files = {}
    for session in (3, 5):
        for dialog in (f"Ses0{session}F_impro01", f"Ses0{session}M_script01_1"):
            turns = {f"{dialog}_F000": "neu", f"{dialog}_M000": "neu", f"{dialog}_M001": "xxx"}
            lines = [
                f"[6.2 - 8.2]\t{t}\t{code}\t[1.0000, 5.5000, 3.0000]\nC-E2:\tNeutral;\t()"
                for t, code in turns.items()
            ]
            files[f"Session{session}/dialog/EmoEvaluation/{dialog}.txt"] = (
                "% [START_TIME - END_TIME]\n" + "\n".join(lines)
            )
            files[f"Session{session}/dialog/wav/{dialog}.wav"] = ""
            files |= {f"Session{session}/sentences/wav/{dialog}/{turn}.wav": "" for turn in turns}
    parts = prepare("iemocap", tmp_path, files)
    assert sizes(parts) == [6, 2, 3] and {u.speaker for u in parts["test"]} == {"Ses05F", "Ses05M"}
    assert parts["test"][0].attributes == (7, 1, 4)


def test_msp_podcast(tmp_path):
    rows = [
        (f"MSP-PODCAST_{p:04}_{n:04}.wav", code, speaker)
        for p, speaker in enumerate(["1", "13", "7", "200", "Unknown"])
        for n, code in enumerate("NNUX")
    ]
    labels = "FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set\n"
    labels += "".join(
        f"{name},{code},2.2,4,6,{speaker},Male,Train\n" for name, code, speaker in rows
    )
    files = {"Labels/labels_concensus.csv": labels} | {f"Audios/{row[0]}": "" for row in rows}
    parts = prepare("msp_podcast", tmp_path, files)
    assert sizes(parts) == [8, 2, 6] and parts["test"][0].attributes == (2.2, 4, 6)
    assert {u.emotion for u in parts["test"]} == {"neutral", "surprise", "unknown"}


def test_a_tree_that_holds_each_file_twice(tmp_path):
    takes = [f"03-01-01-01-{s}-01-{a}" for a in (12, 13, 24) for s in ("01", "02")]
    files = {f"Actor_{take[-2:]}/{take}.wav": take for take in takes}
    clean = prepare("ravdess", tmp_path, files)
    (tmp_path / "my corpus/Actor_12/loop").symlink_to(tmp_path / "my corpus")
    copies = {f"A copy/{name}": content for name, content in files.items()}
    assert prepare("ravdess", tmp_path, copies | {f"{t}.mp3": "" for t in takes}) == clean
    other_take = {f"A copy/Actor_12/{takes[0]}.wav": "other audio"}
    assert "would share the id" in prepare("ravdess", tmp_path, other_take, ok=False)


def test_emodbs_laryngograms_are_not_speech(tmp_path):
    takes = ("03a01Na", "11a01Na", "11b01Wa", "13a01Na")
    files = {f"{name}/{take}.wav": name for name in ("wav", "laryngo") for take in takes}
    parts = prepare("emodb", tmp_path, files)
    assert sizes(parts) == [1, 2, 1]
    assert all("/wav/" in u.audio for part in parts.values() for u in part)
    assert [u.gender for u in parts["enroll"]] == ["male", "female"]


def test_banglaser_takes_the_speaker_from_the_folder(tmp_path):
    takes = ("03-01-05-01-01-01", "01-01-03-02-02-01", "03-01-01-01-03-03")
    names = [f"Actor {a}/{take}-{a}.wav" for a in ("03", "19") for take in takes]
    names += ["Actor 12/03-01-02-01-01-01-12.wav", "Actor 19/03-01-05-01-01-01-03.wav"]
    files = {copy + name: name for name in names for copy in ("", "again/")}
    parts = prepare("banglaser", tmp_path, files)
    assert [u.speaker for u in parts["enroll"]] == ["03", "19", "19"]
    assert [u.emotion for u in parts["test"] + parts["train"]] == ["anger", "anger", "sadness"]


def test_a_wrong_folder(tmp_path):
    assert "holds no audio" in prepare("emodb", tmp_path, ["notes.txt"], ok=False)


@needs_shared
@pytest.mark.parametrize(
    ("corpus", "expected", "women"),
    [
        ("cremad", [3343, 300, 2299], 43),
        ("emodb", [188, 24, 168], 5),
        ("librispeech", [924, 99, 732], 20),
        ("banglaser", [252, 79, 540], 17),
    ],
)
def test_the_real_corpora(tmp_path, corpus, expected, women):
    script(f"local/prepare_{corpus}.py", SHARED / "corpora" / corpus, tmp_path)
    parts = read_parts(tmp_path)[0]
    assert sizes(parts) == expected
    genders = list({u.speaker: u.gender for u in read_data(tmp_path / "all")}.values())
    assert genders.count("female") == women == len(genders) - genders.count("male")
    if corpus == "cremad":  # six listeners heard neutral, and three heard happiness at 42.67 of 100
        clip = next(u for u in parts["train"] if u.id == "1001_IEO_HAP_LO")
        assert clip.attributes[1] == pytest.approx(4 + 3 * 0.81 * 0.4267 / 3, abs=1e-3)


def test_subset_and_combine(corpus, tmp_path):
    (tmp_path / "speakers").write_text("s01\r\ns02")
    options = "--spk-list", tmp_path / "speakers", "--emotion", "Angry", "--per-speaker", 2
    script("utils/subset_data.py", *options, corpus / "train", tmp_path / "a")
    assert [u.id[:9] for u in read_data(tmp_path / "a")] == [
        "s01-t01-a",
        "s01-t02-a",
        "s02-t01-a",
        "s02-t02-a",
    ]
    script("utils/combine_data.py", tmp_path / "a", corpus / "enroll", tmp_path / "b")
    assert "16 utterances of 8 speakers" in script("utils/validate_data.py", tmp_path / "b")
    assert "already holds data" in script(
        "utils/combine_data.py", corpus / "test", tmp_path / "a", ok=False
    )


def test_fix_keeps_a_backup(corpus_copy):
    folder = corpus_copy / "enroll"
    broken = (folder / "utt2spk").read_text().split("\n", 1)[1] * 2
    (folder / "utt2spk").write_text(broken)
    (folder / "spk2gender").write_text("s12 f\ngone m\ns11 m\ns12 f")
    script("utils/validate_data.py", corpus_copy, ok=False)
    script("utils/fix_data.py", folder)
    assert "enroll: 11 utterances" in script("utils/validate_data.py", corpus_copy)
    assert (folder / ".backup/1/utt2spk").read_text() == broken
    assert (folder / "spk2gender").read_text() == "s11 m\ns12 f\n"
