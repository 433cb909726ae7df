"""Kaldi's cmd.sh lines, and what a step does when its workers die, against mock schedulers."""

import os
import signal
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from helpers import settings
from mock_queue import DIALECTS, MockQueue

from emosv.errors import EmosvError
from emosv.parallel import cluster, workers
from emosv.parallel.command import Command, parse_command
from emosv.parallel.jobs import Jobs
from emosv.parallel.resources import require_memory

SBATCH, QSUB, PBS_QSUB = (
    "sbatch -J emosv --ntasks-per-node=1",
    "qsub -N emosv -v PATH -cwd -S /bin/bash",
    "qsub -N emosv -V -S /bin/bash",
)
KALDI_CONFIG = """
# As sites write them.
command qsub -v PATH -cwd -S /bin/bash -j y -l arch=*64*
option mem=* -l h_vmem=$0
option mem=0          # Do not add anything to qsub_opts
option num_threads=* -pe threads $0
option num_threads=1
option max_jobs_run=* -tc $0
default allow_slow=false
option allow_slow=true
option allow_slow=false -l 'hostname=!a*&!b*' -M $SITE_MAIL
default gpu=0
option gpu=0 -q all.q
option gpu=* -l gpu=$0 -q g.q
"""


@pytest.fixture
def start_queue(tmp_path, monkeypatch):
    for module, name in ((workers, "RESUBMIT_AFTER_S"), (workers, "LIST_EVERY_S")):
        monkeypatch.setattr(module, name, 0.01)
    monkeypatch.setattr(cluster, "TICK_S", 0.1)
    with ExitStack() as stack:

        def start(program):
            queue = MockQueue(tmp_path, program)
            stack.callback(queue.stop)
            monkeypatch.setenv("PATH", f"{queue.folder}:{os.environ['PATH']}")
            return queue

        yield start


def submitted_with(line, queue):
    return " ".join(parse_command(line, queue.recipe).submission.words)


def jobs_on(queue, line, count=1):
    (log_dir := queue.recipe / "log").mkdir(exist_ok=True)
    return closing(Jobs(count, parse_command(line, queue.recipe), log_dir))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("slurm.pl", f"{SBATCH} --time 04:00:00 --mem 4096M"),
        (
            "slurm.pl --mem 4G --num-threads 2 --time 1-00:00:00 --gpu 0",
            f"{SBATCH} --mem-per-cpu 4G --cpus-per-task 2 --time 1-00:00:00",
        ),
        ("slurm.pl --mem 0 -t 30 -q high -l x -V", f"{SBATCH} -t 30 -q high -l x --export=ALL"),
        ("slurm.pl --mem=1.5G --partition a", f"{SBATCH} --time 04:00:00 --mem-per-cpu 1536M -p a"),
        ("queue.pl --num-threads 2", f"{QSUB} -l h_rt=04:00:00 -l mem_free=2048M -pe smp 2"),
        (
            "queue.pl --mem 4G --num-threads 2 --time 1-12:00:00",
            f"{QSUB} -l mem_free=4G,ram_free=4G -pe smp 2 -l h_rt=36:00:00",
        ),
        (
            "queue.pl -V -pe mpi 4 -tc 3 -sync y -p -10 -l h_rt=60,mem_free=1G",
            f"{QSUB} -V -pe mpi 4 -p -10 -l h_rt=60,mem_free=1G",
        ),
        (
            "pbs.pl --mem 4G --num-threads 2",
            f"{PBS_QSUB} -l walltime=04:00:00 -l mem=4G -l ncpus=2",
        ),
        (
            "pbs.pl --mem 2G -l select=1:ncpus=2 -l walltime=60",
            f"{PBS_QSUB} -l select=1:ncpus=2:mem=2G -l walltime=60",
        ),
        ("pbs.pl -l select=1:mem=2gb,walltime=60", f"{PBS_QSUB} -l select=1:mem=2gb,walltime=60"),
        ("pbs.pl -l walltime=60,select=1", f"{PBS_QSUB} -l walltime=60,select=1:mem=4096M"),
        ("pbs.pl -lselect=1 -lwalltime=60", f"{PBS_QSUB} -l select=1:mem=4096M -l walltime=60"),
        ("pbs.pl -l mem=1G,select=1+1,walltime=9", f"{PBS_QSUB} -l select=1:mem=1G+1,walltime=9"),
        (
            "pbs.pl --num-threads 2 -l place=pack,walltime=60",
            f"{PBS_QSUB} -l place=pack,walltime=60 -l select=1:mem=4096M:ncpus=2",
        ),
        ("slurm.pl --mem 0 --time 90", f"{SBATCH} --time 90"),
        ("pbs.pl --mem 0 --time 90", f"{PBS_QSUB} -l walltime=01:30:00"),
        ("queue.pl --mem 0 --time 90:30", f"{QSUB} -l h_rt=01:30:30"),
    ],
)
def test_a_line_asks_for_what_it_does_in_kaldi(start_queue, line, words):
    queue = start_queue(line.split()[0])
    assert submitted_with(line, queue) == submitted_with(f"retry.pl utils/{line}", queue) == words


def test_the_site_fills_in_only_what_the_line_leaves_open(start_queue):
    queue = start_queue("slurm.pl")
    for key, value in {"partition": "long", "account": "lab", "directives": "[-C avx2]"}.items():
        queue.set_site(key, value)
    assert submitted_with("slurm.pl --mem 0 -t 5", queue) == f"{SBATCH} -p long -A lab -C avx2 -t 5"
    assert "long" not in submitted_with("slurm.pl -p short", queue)


def test_a_time_with_no_unit_is_minutes_unless_the_sites_rules_take_it(start_queue):
    queue = start_queue("pbs.pl")
    assert submitted_with("pbs.pl --mem 0 --time 240", queue) == f"{PBS_QSUB} -l walltime=04:00:00"
    (queue.recipe / "conf/pbs.conf").write_text("command qsub\noption time=* -l walltime=$0")
    assert submitted_with("pbs.pl --time 3600", queue) == "qsub -N emosv -l walltime=3600"


def test_a_kaldi_config_is_followed(start_queue, monkeypatch):
    queue = start_queue("queue.pl")
    monkeypatch.setenv("SITE_MAIL", "ada")
    (queue.recipe / "conf/other.conf").write_text(KALDI_CONFIG)
    line, qsub = "queue.pl --mem 2G --num-threads 4 --max-jobs-run 7", f"{QSUB} -j y -l arch=*64*"
    expected = f"{qsub} -l hostname=!a*&!b* -M ada -q all.q -l h_vmem=2G -pe threads 4"
    assert submitted_with(f"{line} --config conf/other.conf", queue) == expected
    (queue.recipe / "conf/other.conf").rename(queue.recipe / "conf/queue.conf")
    assert submitted_with(line, queue) == expected
    assert submitted_with("queue.pl --allow-slow true --mem 0", queue) == f"{qsub} -q all.q"
    (queue.recipe / "conf/queue.conf").write_text(f"{KALDI_CONFIG}opton a=b")
    with pytest.raises(EmosvError, match=r"queue\.conf, line 15"):
        submitted_with("queue.pl", queue)


def test_threads_limits_tries_and_what_run_pl_cannot_use(start_queue):
    recipe = start_queue("queue.pl").recipe
    got = parse_command("retry.pl --num-tries 3 queue.pl -pe smp 4 -tc 5 --max-jobs-run 9", recipe)
    assert (got.threads, got.max_jobs, got.tries) == (4, 5, 3)
    got = parse_command("retry.pl run.pl --mem 4G --gpu 0 -tc 2 -l arch=*64", recipe)
    assert got == Command(max_jobs=2, tries=2, ignored="--mem 4G -l arch=*64") and got.is_local


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pbs.pl --memory 4G", "did you mean '--mem'"),
        ("pbs.pl --mem lots", "not an amount of memory"),
        ("pbs.pl --mem --num-threads 2", "--mem needs a value"),
        ("pbs.pl --mem 4G 8", "'8' follows no option"),
        ("pbs.pl --num-threads 0", "1 or more"),
        ("pbs.pl --config conf/none.conf", "there is no .*none.conf"),
        ("pbs.pl --mem 4G -l select=1:mem=2gb", "keep one"),
        ("pbs.pl -l 'a", "No closing quotation"),
        ("retry.pl", "in front of another"),
    ],
)
def test_a_line_that_cannot_work_is_refused(start_queue, line, message):
    with pytest.raises(EmosvError, match=message):
        parse_command(line, start_queue("pbs.pl").recipe)


def test_slurm_memory_counts_for_each_cpu(start_queue):
    recipe = start_queue("slurm.pl").recipe
    large = settings("ubm.components=2048", "extractor.rank=600")
    for line in ("slurm.pl --mem 2G --num-threads 8", "slurm.pl --mem 0"):
        require_memory(large, parse_command(line, recipe))
    with pytest.raises(EmosvError, match=r"2\.0 GB is available"):
        require_memory(large, parse_command("slurm.pl --mem 2G", recipe))


@pytest.mark.parametrize("program", DIALECTS)
def test_jobs_that_die_before_they_connect_fail_the_step_with_their_log(start_queue, program):
    queue = start_queue(program)
    (queue.recipe / "path.sh").write_text("echo 'module: python/3.11 not found'; exit 7")
    with jobs_on(queue, program, 2) as jobs, pytest.raises(EmosvError) as caught:
        list(jobs.map("power", pow, [1, 2, 3]))
    assert "python/3.11 not found" in str(caught.value) and "status 7" in str(caught.value)
    assert len(queue.submitted()) == 2 * workers.TRIES and not queue.listed()


@pytest.mark.parametrize("program", DIALECTS)
def test_jobs_that_never_start_fail_the_step_too(start_queue, program):
    queue = start_queue(program)
    queue.decide("stick", "vanish", "stick", "vanish")
    with jobs_on(queue, program) as jobs, pytest.raises(EmosvError, match=r"104\S* wrote no log"):
        list(jobs.map("power", pow, [1]))
    assert not queue.listed()


def tended(queue, program, turns):
    """A pool of one worker, after so many turns of its watcher."""
    pool = workers.Workers(parse_command(program, queue.recipe).submission, [], 1, queue.folder)
    for _ in range(turns):
        pool.tend(1, (), 0)
        pool.submit_next(0)
        time.sleep(0.02)
    return pool


@pytest.mark.parametrize("program", DIALECTS)
def test_a_held_job_is_replaced(start_queue, program):
    queue = start_queue(program)
    queue.decide("hold", "wait")
    tended(queue, program, 8)
    assert queue.listed() == ["102"]


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("slurm.pl", "PENDING in main, reason launch failed requeued held"),
        ("queue.pl", "hqw .*launch failed"),
        ("pbs.pl", " H .*job held, too many failed attempts"),
    ],
)
def test_jobs_that_are_all_held_fail_the_step_with_the_reason(start_queue, program, reason):
    queue = start_queue(program)
    queue.decide(*["hold"] * workers.TRIES)
    with pytest.raises(EmosvError, match=f"104.*{reason}$"):
        tended(queue, program, 40)
    assert not queue.listed()


@pytest.mark.parametrize(
    ("reason", "waits"),
    [
        *((r, False) for r in ("JobHeldAdmin", "PartitionTimeLimit", "QOSMaxCpuPerJobLimit")),
        *((r, True) for r in ("Dependency", "PartitionDown", "QOSMaxJobsPerUserLimit")),
    ],
)
def test_slurms_reason_says_whether_a_job_can_start(start_queue, reason, waits):
    queue = start_queue("slurm.pl")
    queue.decide("wait", "wait")
    (queue.folder / "jobs/101.reason").write_text(reason)
    tended(queue, "slurm.pl", 8)
    assert queue.listed() == ["101" if waits else "102"]


def test_a_job_on_another_slurm_cluster_is_listed_and_cancelled_there(start_queue):
    queue = start_queue("slurm.pl")
    queue.decide(*["wait"] * workers.TRIES)
    (queue.folder / "cluster").write_text("far")
    pool = tended(queue, "slurm.pl -M near,far", 8)
    assert queue.listed() == ["101"] and pool.queue_says.startswith("101 PENDING")
    pool.cancel()
    assert not queue.listed()


@pytest.mark.parametrize("program", DIALECTS)
def test_a_waiting_job_is_left_in_the_queue(start_queue, program, tmp_path):
    queue = start_queue(program)
    queue.decide("wait")
    pool = workers.Workers(parse_command(program, queue.recipe).submission, [], 1, tmp_path)
    for turn in range(8):
        if turn == 4:
            assert pool.queue_says.startswith("101")
            (queue.folder / "down").touch()  # a scheduler that does not answer loses no job
        pool.tend(1, (), 0)
        pool.submit_next(0)
        time.sleep(0.02)
    assert queue.listed() == ["101"] and "Unable to contact" in pool.queue_says
    pool.cancel()
    assert not queue.listed() and len(queue.submitted()) == 1


def test_workers_source_path_sh_and_are_replaced(start_queue, tmp_path):
    queue = start_queue("queue.pl")
    queue.decide("vanish", "refuse")
    (queue.recipe / "path.sh").write_text("export LD_LIBRARY_PATH=$PWD/lib OMP_NUM_THREADS=64")

    def environment(_number, name):
        if name == "OMP_NUM_THREADS" and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return os.environ[name]

    with jobs_on(queue, "queue.pl -tc 1 -l arch=*64", 5) as jobs:
        first = list(jobs.map("environment", environment, ["LD_LIBRARY_PATH"]))
        second = list(jobs.map("environment", environment, ["OMP_NUM_THREADS", "HOME"]))
        (key,) = jobs.log_dir.glob(".keys*/key")
        assert key.stat().st_mode & 0o077 == 0
    assert first == [f"{queue.recipe}/lib"] and second == ["1", str(queue.folder)]
    assert len(queue.submitted()) == 4 and "arch=*64" in queue.submitted()[-1]
    assert not queue.listed() and not key.exists()


def test_a_first_refusal_ends_the_step_at_once(start_queue):
    queue = start_queue("slurm.pl")
    queue.decide("refuse")
    with jobs_on(queue, "slurm.pl", 3) as jobs, pytest.raises(EmosvError, match="QOS policy"):
        list(jobs.map("power", pow, [1, 2, 3]))
    assert len(queue.submitted()) == 1


def test_an_unknown_interface_is_explained(start_queue):
    queue = start_queue("slurm.pl")
    queue.set_site("interface", "none0")
    with jobs_on(queue, "slurm.pl") as jobs, pytest.raises(EmosvError, match="yaml: 'none0'"):
        list(jobs.map("power", pow, [1]))


def fail_once(_number, marker):
    if not marker.exists():
        marker.touch()
        raise OSError("stale file handle")
    return marker.name


def test_retry_pl_runs_a_failed_job_again(tmp_path):
    with closing(Jobs(2, parse_command("retry.pl run.pl", tmp_path), tmp_path)) as jobs:
        assert list(jobs.map("read", fail_once, [tmp_path / "a", tmp_path / "b"])) == ["a", "b"]
    with closing(Jobs(2, Command(), tmp_path)) as jobs, pytest.raises(OSError, match="stale"):
        list(jobs.map("read", fail_once, [tmp_path / "c", tmp_path / "d"]))


def die_while_answering(number, size):
    if number == 2:
        threading.Timer(0.002, os.kill, (os.getpid(), signal.SIGKILL)).start()
        return np.zeros(size, np.uint8)
    return time.sleep(600)


def test_a_local_worker_killed_halfway_through_its_result_stops_the_map(tmp_path):
    with closing(Jobs(2, Command(), tmp_path)) as jobs:
        with pytest.raises(EmosvError, match="a worker died"):
            list(jobs.map("large", die_while_answering, [0, 10**8]))
        assert list(jobs.map("power", pow, [2, 3, 2])) == [1, 8, 9]
    assert not list(tmp_path.glob(".*"))


def test_only_the_step_that_uses_a_gpu_asks_for_one(start_queue):
    recipe = start_queue("slurm.pl").recipe
    commands = (parse_command("slurm.pl --gpu 1", recipe, uses_gpu) for uses_gpu in (False, True))
    assert ["--gres=gpu:1" in command.submission.words for command in commands] == [False, True]
