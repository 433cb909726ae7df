"""The hub's real client against a stand-in for the hub on loopback."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
from helpers import ROOT, call, settings, with_environment

from emosv import EmosvError
from emosv.io.hub import find_encoder

MODEL = b"the bytes of a model"
DIGEST = hashlib.sha256(MODEL).hexdigest()
EARLIER, COMMIT = b"the model before it was overwritten", "b" * 40
REPOSITORIES = {"lab/one": ["README.md", "export/a.onnx"], "lab/two": ["a.onnx", "b.onnx"]}
# The client reads its environment on import, so each use is a process of its own.
FIND_EACH = """
import sys
from emosv.errors import EmosvError
from emosv.io.hub import find_encoder
for name in sys.argv[1:]:
    try:
        print("result:", find_encoder(name).read_bytes().decode())
    except EmosvError as error:
        print("result:", error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        pages = {}
        for repository, files in REPOSITORIES.items():
            about = {"id": repository, "siblings": [{"rfilename": file} for file in files]}
            for revision in ("", f"/revision/{COMMIT}"):
                pages[f"/api/models/{repository}{revision}"] = json.dumps(about).encode()
            pages |= {f"/{repository}/resolve/main/{file}": MODEL for file in files}
            pages |= {f"/{repository}/resolve/{COMMIT}/{file}": EARLIER for file in files}
        body = pages.get(urlsplit(self.path).path, b"")
        self.send_response(200 if body else 403)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT if COMMIT in self.path else "a" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def find(server, tmp_path):
    def find(*names, **variables):
        environment = with_environment(
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            HF_HOME=tmp_path,
            HF_HUB_CACHE=tmp_path / "hub",
            HF_HUB_ETAG_TIMEOUT=10,  # The client overflows on a huge one that it may inherit.
            NO_PROXY="127.0.0.1",
            **variables,
        )
        output = call(sys.executable, "-c", FIND_EACH, *names, env=environment, cwd=tmp_path)
        lines = output.splitlines()
        return [line.removeprefix("result: ") for line in lines if line.startswith("result: ")]

    return find


def test_a_hub_model_is_fetched_checked_and_then_found_offline(server, find):
    good = ["lab/one", f"lab/one/export/a.onnx@sha256:{DIGEST}", "lab/two/b.onnx"]
    *models, two, changed, closed = find(
        *good, "lab/two", f"lab/one@sha256:{'0' * 64}", "lab/closed/a.onnx"
    )
    server.shutdown()
    server.server_close()
    assert models == [MODEL.decode()] * 3
    assert "holds 2" in two and f"has SHA-256 {DIGEST}" in changed and "403" in closed
    for variables in ({}, {"HF_HUB_OFFLINE": 1}):
        *models, unknown = find(*good, "lab/unknown", **variables)
        assert models == [MODEL.decode()] * 3 and "did not give lab/unknown" in unknown


def test_a_revision_outlives_an_overwritten_file(find):
    names = f"lab/one@rev:{COMMIT}", f"lab/two/a.onnx@wespeaker@rev:{COMMIT}"
    assert find(*names) == [EARLIER.decode()] * 2


def test_a_pinned_file_in_the_cache_needs_no_request(server, find):
    names = [f"lab/one{file}@sha256:{DIGEST}" for file in ("", "/export/a.onnx")]
    assert find(*names) == [MODEL.decode()] * 2
    server.requests.clear()
    assert find(*names) == [MODEL.decode()] * 2 and not server.requests

    by_commit = [f"lab/one@rev:{COMMIT}", f"lab/two/a.onnx@rev:{COMMIT}"]
    find(*by_commit)
    server.requests.clear()
    # A file that was fetched from `main` serves any revision, if it has the digest.
    found = find(*by_commit, f"{names[1]}@rev:{'c' * 40}")
    assert found == [EARLIER.decode()] * 2 + [MODEL.decode()] and not server.requests


def test_campplus_is_the_pinned_hub_file_unless_a_file_has_that_name(server, find, tmp_path):
    name = settings(config=ROOT / "conf/pretrained.yaml").encoder
    assert "did not give csukuangfj/speaker-embedding-models" in find(name)[0]
    assert any("/resolve/0743f301363dec56491a490f6d6cbc9d67f9a3bf/" in r for r in server.requests)
    (tmp_path / "campplus").write_bytes(MODEL)
    assert find(name) == [MODEL.decode()]


def test_an_at_sign_may_be_part_of_a_path(tmp_path):
    (tmp_path / "me@lab").mkdir()
    for name in ("me@lab/a.onnx", "a@v2.onnx", "a@v2"):
        (path := tmp_path / name).write_bytes(MODEL)
        assert find_encoder(str(path)) == find_encoder(f"{path}@nemo@sha256:{DIGEST}") == path
    with pytest.raises(EmosvError, match="on the hub alone"):
        find_encoder(f"{path}@rev:main")


def test_a_files_digest_is_checked(tmp_path):
    (path := tmp_path / "a.onnx").write_bytes(MODEL)
    assert find_encoder(f"{path}@sha256:{DIGEST.upper()}") == path
    with pytest.raises(EmosvError, match="64 hexadecimal"):
        find_encoder(f"{path}@sha256:{DIGEST[:12]}")
    path.write_bytes(MODEL[:-1])
    with pytest.raises(EmosvError, match=f"asks for {DIGEST}"):
        find_encoder(f"{path}@sha256:{DIGEST}")


def test_a_hub_name_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(EmosvError, match="extra 'encoder'"):
        find_encoder("lab/one")
