"""Verified downloads. A file that is already whole is never fetched again."""

import logging
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch
import requests
from tqdm import tqdm

from emosv.errors import EmosvError

CONNECTIONS = 8
RETRIES = 2
TIMEOUT_S = 60

pooch.get_logger().setLevel(logging.WARNING)


def fetch(
    addresses: Sequence[str], folder: Path, name: str, checksum: str | None, progress: bool = False
) -> Path:
    """`name` from the first address that has it, or from EMOSV_MIRROR if that is set."""
    if mirror := os.environ.get("EMOSV_MIRROR"):
        addresses = [mirror]
    downloader = pooch.HTTPDownloader(progressbar=progress, chunk_size=2**16, timeout=TIMEOUT_S)
    failures = []
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for address in addresses:
        registry, base = {name: checksum}, address.rstrip("/") + "/"
        try:
            source = pooch.create(folder, base, registry=registry, retry_if_failed=RETRIES)
            return Path(source.fetch(name, downloader=downloader))
        except (requests.RequestException, ValueError) as cause:
            failures.append(f"{base}{name}: {str(cause)[:200]}")
    raise EmosvError(
        "the download failed. Run again to resume it, or fetch the corpus yourself and pass "
        "--corpus-dir.\n" + "\n".join(failures)
    )


def fetch_all(addresses: Sequence[str], folder: Path, names: Sequence[str]) -> list[Path]:
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        paths = pool.map(lambda name: fetch(addresses, folder, name, None), names)
        return list(tqdm(paths, "download", len(names), leave=False, disable=None))


def fetch_archive(address: str, folder: Path, md5: str) -> None:
    base, _, name = address.rpartition("/")
    archive = fetch([base], folder, name, f"md5:{md5}", progress=os.isatty(2))
    shutil.unpack_archive(archive, folder)  # safe to trust: its checksum is the publisher's
