"""Whole runs: on a running Dask scheduler, and on a real Slurm that the test starts on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import LocalCluster
from helpers import call, recipe, recipe_command, scores
from mock_queue import LOOPBACK, MockQueue, until

from emosv.config.recipe_files import lay_out
from emosv.io.data import read_data, write_data
from emosv.parallel.cluster import NO_HTTP

QUICK = "--set", "systems=plda", "--stop-stage", 8
SLURM_CONF = """
ClusterName=emosv
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=open Nodes=ALL Default=YES State=UP
PartitionName=closed Nodes=ALL State=DOWN
"""


def same_scores(work, other):
    ours, theirs = (np.array(list(scores(run, "plda").values())) for run in (work, other))
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * theirs.std())


@pytest.fixture
def cluster():
    addresses = {"dashboard_address": NO_HTTP, "worker_dashboard_address": NO_HTTP}
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", **addresses) as running:
        yield running


def test_the_address_of_a_running_scheduler(corpus, finished, work, cluster):
    recipe(corpus, work, "--stage", 5, "--cmd", cluster.scheduler_address, *QUICK)
    assert cluster.scheduler.n_tasks >= 6
    same_scores(work, finished)


def test_a_job_that_kills_every_worker_stops_the_run(corpus_copy, tmp_path, cluster):
    first, *others = read_data(corpus_copy / "train")
    # The command's parent is the worker that reads it.
    write_data(corpus_copy / "train", [replace(first, audio="kill -9 $PPID |"), *others])
    output = recipe(
        corpus_copy, tmp_path, "--cmd", cluster.scheduler_address, ok=False, timeout=120
    )
    assert "a job lost its worker 4 times" in output


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def slurm():
    if not (shutil.which("slurmctld") and shutil.which("munged") and os.geteuid() == 0):
        pytest.skip("needs root, and Debian's slurm-wlm and munge")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        host, ports = socket.gethostname().split(".")[0], [free_port(), free_port()]
        Path(folder, "slurm.conf").write_text(
            SLURM_CONF.format(host=host, ports=ports, folder=folder)
        )
        Path(folder, "munge.key").write_bytes(os.urandom(1024))
        Path(folder, "munge.key").chmod(0o400)
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        files = {
            "key-file": "munge.key",
            "socket": "munge.sock",
            "pid-file": "munge.pid",
            "seed-file": "seed",
        }
        munge = [
            "munged",
            "--foreground",
            "--force",
            *(f"--{k}={folder}/{v}" for k, v in files.items()),
        ]
        daemons = []
        try:
            for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
                daemons.append(
                    subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                )
                until(Path(folder, "munge.sock").exists)
            until(
                lambda: (
                    "idle\n"
                    in subprocess.run(["sinfo", "-ho%t"], capture_output=True, text=True).stdout
                )
            )
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def queued(*options):
    return call("squeue", "--noheader", "--format=%i", *options).split()


def loopback_recipe(folder):
    """The run.sh of a recipe whose path has a space, and whose site is loopback."""
    lay_out(root := folder / "my recipe")
    site = root / "conf/cluster.yaml"
    site.write_text(site.read_text().replace("interface: null", f"interface: {LOOPBACK}"))
    return root / "run.sh"


def start_in_foreground(command):
    """As from a terminal. A shell's background job ignores SIGINT, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
    finally:
        signal.signal(signal.SIGINT, before)


def stop(process):
    """Ctrl-C lets a run cancel its jobs. Whatever outlasts that is killed."""
    for sent in (signal.SIGINT, signal.SIGKILL):
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, sent)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=30)
            return


def test_ctrl_c_cancels_jobs_even_if_the_tests_ignore_it(corpus, tmp_path, monkeypatch, request):
    queue = MockQueue(tmp_path, "slurm.pl")
    queue.decide("wait")
    monkeypatch.setenv("PATH", f"{queue.folder}:{os.environ['PATH']}")
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    words = recipe_command(corpus, tmp_path, "--cmd", "slurm.pl", "--nj", 1)[1:]
    process = start_in_foreground([loopback_recipe(tmp_path), *words])
    request.addfinalizer(lambda: stop(process))
    until(queue.listed)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=15)[0] and not queue.listed()
    assert process.returncode == 130


@pytest.fixture
def submit(slurm, corpus, work, tmp_path):
    run_sh, processes = loopback_recipe(tmp_path), []

    def start(*words):
        processes.append(start_in_foreground([run_sh, *recipe_command(corpus, work, *words)[1:]]))
        return processes[-1]

    yield start
    for process in processes:
        stop(process)


@pytest.mark.parametrize("jobs", [1, 2])
def test_slurm_gives_the_same_scores_when_a_worker_is_cancelled(
    submit, corpus, work, tmp_path, jobs
):
    longer = "--set", "extractor.iterations=25", *QUICK
    recipe(corpus, local := shutil.copytree(work, tmp_path / "local"), *longer)
    process = submit("--cmd", "slurm.pl --mem 1G", "--nj", jobs, *longer[:-1], 4)
    until(lambda: any(work.glob("exp/extractor/checkpoint.*.[3-9].npz")) or process.poll())
    assert process.poll() is None, process.stdout.read()
    (step,) = psutil.Process(process.pid).children()
    assert {c.laddr.ip for c in step.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    call("scancel", queued("--states=running")[0])
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0 and "Traceback" not in output, output
    until(lambda: not queued())
    assert jobs <= len(list(work.glob("exp/extractor/log/worker.*.log"))) <= jobs + 1
    recipe(corpus, work, *longer)
    same_scores(work, local)


def test_a_stuck_queue_says_why_and_ctrl_c_cancels_its_jobs(submit):
    process = submit("--cmd", "slurm.pl -p closed", "--stage", 5)
    assert any("PartitionDown" in line for line in process.stdout) and queued()
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[0] and not queued()
    assert process.returncode == 130


def test_a_refused_job_is_explained(submit):
    output = submit("--cmd", "slurm.pl -p nowhere", "--stage", 5).communicate(timeout=30)[0]
    assert (
        "the queue refused a job" in output
        and "nvalid partition" in output
        and "Traceback" not in output
    )
