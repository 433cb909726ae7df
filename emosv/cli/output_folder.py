"""The folder that a user names for a command's results. Only earlier results are ever replaced."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from emosv.errors import EmosvError
from emosv.io.files import file_digest, read_text, replacing, write_lines


def _earlier_output(out: Path, listing: Path) -> list[Path]:
    """Return the files that the last run wrote, but for those that were changed since."""
    lines = read_text(listing).splitlines() if listing.exists() else []
    digests = {out / name: sha256 for name, _, sha256 in (line.partition("\t") for line in lines)}
    inside = (file for file in digests if file.resolve().is_relative_to(out.resolve()))
    # A list that 0.5.0 wrote has no digests.
    return [file for file in inside if file.is_file() and digests[file] in ("", file_digest(file))]


@contextmanager
def output_folder(out: Path, command: str, reserved: Iterable[str]) -> Iterator[Path]:
    """Yield a scratch folder, whose files take the place of the last run's when the block ends.

    Enter it before the long work, for it refuses a file of the user's that matches a pattern in
    `reserved`. A hidden list holds the name and SHA-256 of each file that the last run wrote.
    """
    listing = out / f".emosv-{command}"

    def require_free(files: Iterable[Path]) -> list[Path]:
        earlier = _earlier_output(out, listing)
        if taken := [str(f.relative_to(out)) for f in files if f not in earlier]:
            raise EmosvError(
                f"{out} holds what `emosv {command}` did not write or was changed since: "
                f"{', '.join(taken)}. Move that away, or name another folder"
            )
        return earlier

    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise EmosvError(f"{out} cannot be written; name a folder of yours")
    require_free(file for pattern in reserved for file in sorted(out.glob(pattern)))
    with tempfile.TemporaryDirectory() as scratch:
        yield (new := Path(scratch))
        files = {f.relative_to(new).as_posix(): f for f in sorted(new.rglob("*")) if f.is_file()}
        for file in require_free(filter(os.path.lexists, (out / name for name in files))):
            file.unlink()
        write_lines(listing, (f"{name}\t{file_digest(file)}" for name, file in files.items()))
        for name, file in files.items():
            with replacing(out / name) as copy:
                copy.write(file.read_bytes())
