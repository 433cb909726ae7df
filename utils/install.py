#!/usr/bin/env python3
"""For path.sh: install ROOT/requirements/NAME.txt into ROOT/.venv. Usage: install.py ROOT NAME"""

import fcntl
import subprocess
import sys
import venv
from pathlib import Path


def main(root: str, name: str) -> None:
    folder, wanted = Path(root, ".venv"), Path(root, "requirements", f"{name}.txt")
    receipt, contents = folder / f"{name}.installed", f"{root}\n{wanted.read_text()}"
    folder.mkdir(exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another run may be installing too
        if receipt.exists() and receipt.read_text() == contents:
            return
        print(f"installing requirements/{name}.txt into {folder}", file=sys.stderr)
        install = [str(folder / "bin/python"), "-m", "pip", "install", "--quiet", "-r", str(wanted)]
        if name == "base":
            # An environment that another Python made would keep its links to that Python.
            for stale in (*folder.glob("bin/python*"), *folder.glob("*.installed")):
                stale.unlink()
            venv.create(folder, symlinks=True, with_pip=True)
            install += ["--editable", root]
        result = subprocess.run(
            install, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if result.returncode:
            sys.exit(f"{result.stdout}\nerror: pip could not install {wanted}")
        receipt.write_text(contents)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        print(__doc__)
        sys.exit(sys.argv[1:] != ["--help"])
    main(*sys.argv[1:])
