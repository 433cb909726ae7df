"""Downloads, from a server on loopback."""

import functools
import hashlib
import http.server
import math
import os
import runpy
import shutil
import threading
import time
import zipfile
from email.utils import formatdate

import pytest
from helpers import ROOT, SHARED, call, needs_shared

from emosv.config.recipe_files import lay_out
from emosv.errors import EmosvError
from emosv.io import download
from emosv.io.download import Download, fetch_archive


class RateLimit:
    """After so many requests it refuses all for a second, as GitLab does for up to a minute."""

    def __init__(self):
        self.allowed, self.headers, self.refused = math.inf, {"Retry-After": "1"}, 0
        self._count, self._opens_at, self._lock = 0, math.inf, threading.Lock()

    def refusal(self):
        with self._lock:
            if time.monotonic() >= self._opens_at:
                self._count, self._opens_at = 0, math.inf
            self._count += 1
            if self._count <= self.allowed:
                return None
            self._opens_at = min(self._opens_at, time.monotonic() + 1)
            self.refused += 1
            return self.headers


@pytest.fixture
def limit():
    return RateLimit()


@pytest.fixture
def server(tmp_path, monkeypatch, limit):
    """The folder that a loopback server offers as the mirror, and the paths asked of it."""
    (site := tmp_path / "site").mkdir()
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if "python-requests" in self.headers["User-Agent"]:
                return self.send_error(403)
            if (refusal := limit.refusal()) is None:
                return super().do_GET()
            self.send_response(429)
            for header in refusal.items():
                self.send_header(*header)
            return self.end_headers()

        def log_request(self, *_):
            asked.append(self.path)

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=site)
    ) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("EMOSV_MIRROR", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("emosv.io.download.RETRIES", 0)
        yield site, asked
        running.shutdown()


def test_cremad_downloads_resumes_and_verifies(server, tmp_path):
    (site, asked), names = server, ["1001_DFA_ANG_XX", "1001_DFA_NEU_XX"]
    obtain = runpy.run_path(ROOT / "local/prepare_cremad.py")["obtain"]
    for folder in ("AudioWAV", "processedResults"):
        (site / folder).mkdir()
    (site / "processedResults/tabulatedVotes.csv").write_text("votes")
    (site / "VideoDemographics.csv").write_text("actors")
    (site / "SentenceFilenames.csv").write_text("\n".join(["Filename", *names]))
    (site / f"AudioWAV/{names[0]}.wav").write_text(names[0])
    with pytest.raises(EmosvError, match="Run again to resume"):
        obtain(tmp_path / "corpus")
    (site / f"AudioWAV/{names[1]}.wav").write_text(names[1])
    asked.clear()
    with pytest.raises(EmosvError, match="not the published ones"):
        obtain(tmp_path / "corpus")
    digests = "".join(hashlib.sha256(name.encode()).hexdigest() for name in names)
    obtain.__globals__["DIGEST"] = hashlib.sha256(digests.encode()).hexdigest()
    obtain(tmp_path / "corpus")
    assert asked == [f"/AudioWAV/{names[1]}.wav"]


def test_cremads_second_host_serves_the_clips_and_the_tables(server, tmp_path, monkeypatch):
    (site, _), address = server, os.environ["EMOSV_MIRROR"]
    monkeypatch.delenv("EMOSV_MIRROR")
    # Each host becomes a folder of the loopback server. The first has nothing.
    source = (ROOT / "local/prepare_cremad.py").read_text().replace("https://", f"{address}/")
    (script := tmp_path / "prepare.py").write_text(source)
    repository, clip = "CheyneyComputerScience/CREMA-D/master", "AudioWAV/1001_DFA_ANG_XX.wav"
    plain, lfs = (
        f"raw.githubusercontent.com/{repository}",
        f"media.githubusercontent.com/media/{repository}",
    )
    for name, text in {
        f"{plain}/processedResults/tabulatedVotes.csv": "votes",
        f"{plain}/VideoDemographics.csv": "actors",
        f"{plain}/SentenceFilenames.csv": "Filename\n1001_DFA_ANG_XX",
        f"{plain}/{clip}": "an LFS pointer",
        f"{lfs}/{clip}": "audio",
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    obtain = runpy.run_path(script)["obtain"]
    digest = hashlib.sha256(b"audio").hexdigest()
    obtain.__globals__["DIGEST"] = hashlib.sha256(digest.encode()).hexdigest()
    obtain(corpus := tmp_path / "corpus")
    assert (corpus / clip).read_text() == "audio"
    assert (corpus / "VideoDemographics.csv").read_text() == "actors"


@needs_shared
def test_cremads_digest_is_that_of_the_published_checksums():
    lines = sorted(
        (SHARED / "corpora/cremad/official_wav.sha256").read_text().splitlines(),
        key=lambda line: line[66:],
    )
    digest = hashlib.sha256("".join(line[:64] for line in lines).encode()).hexdigest()
    assert digest == runpy.run_path(ROOT / "local/prepare_cremad.py")["DIGEST"]


def test_an_archive_is_unpacked_only_if_it_verifies(server, tmp_path):
    (tmp_path / "inside").mkdir()
    (tmp_path / "inside/a.wav").write_text("x")
    with open(
        shutil.make_archive(server[0] / "corpus", "zip", tmp_path / "inside"), "rb"
    ) as archive:
        md5 = hashlib.md5(archive.read()).hexdigest()
    with pytest.raises(EmosvError, match="MD5"):
        fetch_archive("http://127.0.0.1:1/corpus.zip", tmp_path / "out", "0" * 32)
    assert not (tmp_path / "out/a.wav").exists()
    fetch_archive("http://127.0.0.1:1/corpus.zip", tmp_path / "out", md5)
    assert (tmp_path / "out/a.wav").read_text() == "x"


def test_run_sh_downloads_a_corpus_once(server, tmp_path):
    (site, asked), takes = server, ["03a01Na", "11a01Na", "11b01Wa", "12a01Na"]
    with zipfile.ZipFile(site / "emodb.zip", "w") as archive:
        for take in takes:
            archive.writestr(f"wav/{take}.wav", "")
    lay_out(root := tmp_path / "my recipe")
    command = root / "run.sh", "--corpus", "emodb", "--stop-stage", 1
    assert "MD5" in call(*command, ok=False)
    published = runpy.run_path(preparation := root / "local/prepare_emodb.py")["MD5"]
    ours = hashlib.md5((site / "emodb.zip").read_bytes()).hexdigest()
    preparation.write_text(preparation.read_text().replace(published, ours))
    asked.clear()
    assert "train 1 (1), enroll 2 (2), test 1 (1)" in call(*command)
    call(*command, "--stage", 0)
    assert asked == ["/emodb.zip"]


def clips(site, count):
    for number in range(count):
        (site / f"{number}.wav").write_text(str(number))
    return [f"{number}.wav" for number in range(count)]


@pytest.mark.parametrize("form", ["seconds", "date", "none"])
def test_a_download_waits_out_a_rate_limit(server, limit, tmp_path, monkeypatch, capsys, form):
    monkeypatch.setattr(download, "USUAL_WAIT_S", 1)
    limit.allowed, names = 5, clips(server[0], 12)
    limit.headers = {"seconds": {"Retry-After": "1"}, "date": {"Retry-After": formatdate()}}.get(
        form, {}
    )
    paths = Download([], tmp_path / "out").fetch_all(names)
    assert [path.read_text() for path in paths] == [str(number) for number in range(12)]
    shown = capsys.readouterr().err
    assert "12/12" in shown and "waiting 1 s" in shown
    assert 0 < limit.refused <= 4 * download.CONNECTIONS  # each asks once, and then keeps quiet


def test_a_wait_past_all_patience_ends_the_download_and_a_rerun_resumes(server, limit, tmp_path):
    (site, asked), names = server, clips(server[0], 12)
    Download([], tmp_path / "out").fetch_all(names[:5])
    limit.allowed, limit.headers = 0, {"Retry-After": "7200"}
    with pytest.raises(EmosvError, match=r"(?s)Run again to resume.*asks for 7200 s"):
        Download([], tmp_path / "out").fetch_all(names)
    limit.allowed = math.inf
    asked.clear()
    Download([], tmp_path / "out").fetch_all(names)
    assert len(asked) == 7 and sorted(os.listdir(tmp_path / "out")) == sorted(os.listdir(site))


def test_an_address_that_fails_is_tried_last_from_then_on(server, tmp_path, monkeypatch):
    (site, asked), address = server, os.environ["EMOSV_MIRROR"]
    monkeypatch.delenv("EMOSV_MIRROR")
    files = Download([f"{address}/gone", address], tmp_path / "out")
    for name in clips(site, 2):
        files.fetch(name)
    assert asked == ["/gone/0.wav", "/0.wav", "/1.wav"]
