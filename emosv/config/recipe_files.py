"""A working recipe, copied out of the installed package."""

import shutil
import sys
from pathlib import Path

from emosv.errors import EmosvError

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the recipe inside the package; a checkout has it beside.
RECIPE = _PACKAGE / "recipe" if (_PACKAGE / "recipe").is_dir() else _PACKAGE.parent
FILES = (
    *("run.sh", "path.sh", "cmd.sh", "conf/*.yaml", "local/*.py", "steps/*.py"),
    *("utils/*.py", "utils/*.sh", "data/README.md", "exp/README.md"),
)


def lay_out(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise EmosvError(f"{folder} is not empty; name a new folder")
    for path in (path for pattern in FILES for path in RECIPE.glob(pattern)):
        (copy := folder / path.relative_to(RECIPE)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        if copy.read_bytes().startswith(b"#!"):
            copy.chmod(copy.stat().st_mode | 0o111)
    (folder / ".python").write_text(f"{sys.executable}\n")
