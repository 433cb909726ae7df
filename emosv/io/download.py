"""Verified downloads that keep to a server's rate limit. A whole file is never fetched again."""

import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path

import pooch
import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from emosv import __version__
from emosv.errors import EmosvError

CONNECTIONS = 8
RETRIES = 2
TIMEOUT_S = 60
USUAL_WAIT_S = 30.0  # when a server that is busy does not say for how long
SHORTEST_WAIT_S = 1.0
PATIENCE_S = 1800.0  # the longest that one file waits in all
LOG_INTERVAL_S = 30  # between reports of progress, when they go to a file

pooch.get_logger().setLevel(logging.WARNING)


def _requested_wait(response: requests.Response) -> float | None:
    """Return the seconds until a busy server may be asked again; None if it refused for good."""
    asked = response.headers.get("Retry-After", "")
    if response.status_code != HTTPStatus.TOO_MANY_REQUESTS and not asked:
        return None
    try:
        return max(SHORTEST_WAIT_S, Retry().parse_retry_after(asked))
    except InvalidHeader:
        return USUAL_WAIT_S


class Download:
    """Files into a folder, from the first address that has them, or from EMOSV_MIRROR if set."""

    def __init__(self, addresses: Sequence[str], folder: Path) -> None:
        mirror = os.environ.get("EMOSV_MIRROR")
        self._addresses = [
            address.rstrip("/") + "/" for address in ([mirror] if mirror else addresses)
        ]
        self._folder = folder
        self._stopped = threading.Event()
        self._lock, self._resume_at = threading.Lock(), 0.0  # a pause holds for all connections

    def _pause(self, seconds: float) -> None:
        with self._lock:
            if self._resume_at < time.monotonic():
                tqdm.write(f"  the server limits its rate; waiting {seconds:.0f} s", sys.stderr)
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def _get(self, url: str, output: str, progress: bool) -> None:
        give_up_at = time.monotonic() + PATIENCE_S
        headers = {"User-Agent": f"emosv/{__version__}"}  # Zenodo refuses that of requests
        while not self._stopped.wait(max(0, self._resume_at - time.monotonic())):
            try:
                get = pooch.HTTPDownloader(progress, 2**16, timeout=TIMEOUT_S, headers=headers)
                return get(url, output, None)
            except requests.HTTPError as refusal:
                if (wait := _requested_wait(refusal.response)) is None:
                    raise
                if time.monotonic() + wait > give_up_at:
                    raise EmosvError(
                        f"the server is busy, and asks for {wait:.0f} s more"
                    ) from None
                self._pause(wait)
        raise EmosvError("the download was stopped")

    def fetch(self, name: str, checksum: str | None = None, progress: bool = False) -> Path:
        def downloader(url: str, output: str, _source: pooch.Pooch) -> None:
            self._get(url, output, progress)

        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        failures, addresses = [], self._addresses
        for address in addresses:
            registry = {name: checksum}
            source = pooch.create(self._folder, address, registry=registry, retry_if_failed=RETRIES)
            try:
                path = Path(source.fetch(name, downloader=downloader))
            except (requests.RequestException, ValueError, EmosvError) as cause:
                failures.append(f"{address}{name}: {str(cause)[:200]}")
                continue
            if failures:  # the next file need not wait for an address that is down
                self._addresses = sorted(addresses, key=address.__ne__)
            return path
        raise EmosvError(
            "the download failed. Run again to resume it, or fetch the corpus yourself and pass "
            "--corpus-dir.\n" + "\n".join(failures)
        )

    def fetch_all(self, names: Sequence[str]) -> list[Path]:
        missing = [name for name in names if not (self._folder / name).exists()]
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            try:
                for _ in tqdm(
                    pool.map(self.fetch, missing),
                    "  download",
                    total=len(names),
                    initial=len(names) - len(missing),
                    unit="file",
                    smoothing=0,  # the mean rate, which counts the waits
                    mininterval=0.1 if sys.stderr.isatty() else LOG_INTERVAL_S,
                    maxinterval=LOG_INTERVAL_S,
                ):
                    pass
            except BaseException:
                self._stopped.set()  # or Ctrl-C would wait out the server's pause
                raise
        return [self._folder / name for name in names]


def fetch_archive(address: str, folder: Path, md5: str) -> None:
    base, _, name = address.rpartition("/")
    archive = Download([base], folder).fetch(name, f"md5:{md5}", progress=os.isatty(2))
    shutil.unpack_archive(archive, folder)  # safe to trust: its checksum is the publisher's
