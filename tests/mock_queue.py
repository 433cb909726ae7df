"""A stand-in for Slurm, Grid Engine and PBS, whose jobs are processes on this machine.

Its commands answer in the real ones' formats. Jobs get an empty environment, as on a node.
"""

import os
import shutil
import signal
import socket
import time
from contextlib import suppress

from helpers import ROOT

LOOPBACK = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
SUBMIT = """
id=$(( $(ls jobs/*.words 2>/dev/null | wc -l) + 101 ))
printf '%s\\n' "$@" > jobs/$id.words
fate=$(sed -n "$((id - 100))p" fates)
case ${fate:-run} in
  refuse) echo "error: Job violates accounting/QOS policy" >&2; exit 1 ;;
  vanish) ;;
  wait) echo "@WAITING@" > jobs/$id.state ;;
  stick) echo "@STUCK@" > jobs/$id.state ;;
  hold) echo "@HELD@" > jobs/$id.state; echo "launch failed requeued held" > jobs/$id.reason ;;
  run) echo "@RUNNING@" > jobs/$id.state
       (set -m; env -i HOME="$PWD" PATH=/usr/bin:/bin bash "${!#}" & echo $! > jobs/$id.pid
        wait; rm -f jobs/$id.state) >/dev/null 2>&1 & ;;
esac
echo "@ACCEPTED@$(sed 's/^/ on cluster /' cluster 2>/dev/null)"
"""
# Jobs on another of Slurm's clusters are out of reach unless the command names it.
OTHER_CLUSTER = """
[ ! -e cluster ] || [[ " $* " == *" --clusters=$(cat cluster) "* ]] || exit 0"""
LIST = """
case $1 in -f | -j) printf '@DETAILS@'; exit ;; esac
[ ! -e down ] || { echo "Unable to contact the controller" >&2; exit 1; }
echo >> lists
for file in jobs/*.state; do
  id=$(basename "$file" .state)
  reason=$(cat jobs/$id.reason 2>/dev/null || echo Priority)
  state=$(cat "$file" 2>/dev/null) && echo "@LINE@"
done
exit 0
"""
CANCEL = """
for id in "${@%%.*}"; do
  [[ $id != -* ]] || continue
  echo "$id" >> cancelled
  [ ! -e jobs/$id.state ] || [ ! -e jobs/$id.pid ] || kill "$(cat jobs/$id.pid)"
  rm -f jobs/$id.state
done
"""
DIALECTS = {
    "slurm.pl": {
        "commands": ("sbatch", "squeue", "scancel"),
        "states": ("PENDING", "RUNNING", "REQUEUE_HOLD", "PENDING"),
        "details": "",
        "accepted": "Submitted batch job $id",
        "line": "$id $state in main, reason $reason",
    },
    "queue.pl": {
        "commands": ("qsub", "qstat", "qdel"),
        "states": ("qw", "r", "Eqw", "hqw"),
        "details": r"job_number: 104\nerror reason    1:    launch failed\nowner: ada\n",
        "accepted": 'Your job $id (\\"emosv\\") has been submitted',
        "line": "    $id 0.55500 emosv      ada          $state     01/04/2027 14:00:00     1",
    },
    "pbs.pl": {
        "commands": ("qsub", "qstat", "qdel"),
        "states": ("Q", "R", "C", "H"),
        "details": r"Job Id: 104\n    comment = job held, too many fai\n\tled attempts\n",
        "accepted": "$id.head-node.example",
        "line": "$id.head-node.e* ada      workq    emosv   --    1   1    4gb 04:00 $state   --",
    },
}


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class MockQueue:
    """With a recipe's folder that holds only path.sh and conf/cluster.yaml, set to loopback."""

    def __init__(self, folder, program):
        self.folder, self.recipe = folder / "queue", folder / "my recipe's 100%"
        (self.folder / "jobs").mkdir(parents=True)
        (self.recipe / "conf").mkdir(parents=True)
        (self.recipe / "path.sh").touch()
        shutil.copy(ROOT / "conf/cluster.yaml", self.recipe / "conf")
        self.set_site("interface", LOOPBACK)
        self.decide()
        dialect = DIALECTS[program]
        blanks = dict(zip(("WAITING", "RUNNING", "STUCK", "HELD"), dialect["states"], strict=True))
        blanks |= {"ACCEPTED": dialect["accepted"], "LINE": dialect["line"]}
        blanks["DETAILS"] = dialect["details"]
        scripts = SUBMIT, OTHER_CLUSTER + LIST, OTHER_CLUSTER + CANCEL
        for name, text in zip(dialect["commands"], scripts, strict=True):
            for blank, words in blanks.items():
                text = text.replace(f"@{blank}@", words)
            (self.folder / name).write_text(f'#!/bin/bash\ncd "$(dirname "$0")"{text}')
            (self.folder / name).chmod(0o755)

    def set_site(self, key, value):
        site = self.recipe / "conf/cluster.yaml"
        others = [line for line in site.read_text().splitlines() if not line.startswith(key)]
        site.write_text("\n".join([*others, f"{key}: {value}"]))

    def decide(self, *fates):
        """The first jobs' fates: refuse, vanish, wait, stick, hold or run. Later ones run."""
        (self.folder / "fates").write_text("".join(f"{fate}\n" for fate in fates))

    def submitted(self):
        return [path.read_text().splitlines() for path in sorted(self.folder.glob("jobs/*.words"))]

    def listed(self):
        return sorted(path.stem for path in self.folder.glob("jobs/*.state"))

    def stop(self):
        for job in self.listed():
            with suppress(OSError):
                os.killpg(int((self.folder / f"jobs/{job}.pid").read_text()), signal.SIGKILL)
