"""A working recipe, copied out of the installed package."""

import shutil
import sys
from pathlib import Path

from emosv.errors import EmosvError

FILES = (
    *("run.sh", "path.sh", "cmd.sh", "conf/*.yaml", "local/*.py", "steps/*.py", "utils/*.py"),
    *("data/README.md", "exp/README.md"),
)


def lay_out(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise EmosvError(f"{folder} is not empty; name a new folder")
    package = Path(__file__).parent.parent
    # A wheel carries the recipe inside the package; a checkout has it beside.
    source = package / "recipe" if (package / "recipe").is_dir() else package.parent
    for path in (path for pattern in FILES for path in source.glob(pattern)):
        (copy := folder / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        if copy.read_bytes().startswith(b"#!"):
            copy.chmod(copy.stat().st_mode | 0o111)
    (folder / ".python").write_text(f"{sys.executable}\n")
