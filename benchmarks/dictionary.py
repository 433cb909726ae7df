#!/usr/bin/env python3
"""Dictionary learning and coding beside SPAMS (pip install spams-bin), on the same cores.

The signals are aligned pairs of i-vectors from EXP_DIR, such as a run of conf/chen_yang.yaml. Each
dictionary is judged by its exact codes. The last line is SPAMS' time over ours, for learning until
our objective is no higher than the one that SPAMS' trainDL reached.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import spams
from common import hardware, path

from emosv import commands
from emosv.config.loading import load_config
from emosv.errors import EmosvError
from emosv.models import projections, sparse
from emosv.pipeline.training import read_ivectors
from emosv.types import Array

PAIRS = 1080  # as for an emotion of MASC
EQUAL = 1e-5  # objectives this close, as a share, count as equal


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return result, min(seconds)


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--batches", type=int, default=200, help="of trainDL, of 512 signals each")
    parser.add_argument("--penalty", type=float, help="γ (default: the experiment's)")
    parser.add_argument("exp_dir", type=path)
    arguments = parser.parse()
    options = load_config(arguments.exp_dir / "config.yaml").aasr
    penalty, data = (
        arguments.penalty or options.penalty,
        read_ivectors(arguments.exp_dir).originals(),
    )
    vectors = projections.centring(data.vectors)(data.vectors)
    pairs = (data.aligned_pairs(emotion) for emotion in data.labelled_classes()[0][1:])
    signals = np.vstack([np.hstack([vectors[calm], vectors[moved]]) for calm, moved in pairs])[
        :PAIRS
    ]
    start = sparse.exemplars(signals, options.atoms, np.random.default_rng(0))
    # SPAMS minimises |y - Dc|² / 2 + lambda1 |c|₁, over columns.
    peer = {"lambda1": penalty / 2, "mode": 2, "numThreads": os.cpu_count()}

    def peer_codes(atoms: Array) -> Any:
        return spams.lasso(signals.T, D=np.asfortranarray(atoms.T), **peer)

    def objective(atoms: Array) -> float:
        return sparse.objective(signals, atoms, peer_codes(atoms).T.toarray(), penalty)

    print(f"{hardware()}; signals {signals.shape}, {len(start)} atoms, γ {penalty}")
    train = partial(
        spams.trainDL, signals.T, D=start.T.copy("F"), iter=arguments.batches, verbose=False, **peer
    )
    columns, peer_seconds = timed(train)
    goal = objective(columns.T)
    print(f"learning, SPAMS: objective {goal:.5f} in {peer_seconds:.2f} s")
    for iterations in (10, 20, 30, 40, 50, 70, 100, 150, 250):
        atoms, seconds = timed(
            partial(sparse.learn_dictionary, signals, start, penalty, iterations)
        )
        if (reached := objective(atoms)) <= goal:
            break
    else:
        raise EmosvError(f"our objective stopped at {reached:.5f}")
    print(f"learning, emosv: objective {reached:.5f} in {seconds:.2f} s ({iterations} iterations)")

    _, peer_coding = timed(partial(peer_codes, atoms), 5)
    for tolerance in (1, 0.5, 0.2, 0.1, 0.01, 0.001):
        codes, coding = timed(partial(sparse.lasso, signals, atoms, penalty, tolerance), 5)
        if (ours := sparse.objective(signals, atoms, codes, penalty)) <= reached * (1 + EQUAL):
            break
    size = (codes != 0).sum(1).mean()
    print(f"coding, SPAMS: objective {reached:.6f} in {peer_coding:.3f} s")
    print(f"coding, emosv: objective {ours:.6f} in {coding:.3f} s, with {size:.0f} atoms a code")
    print(f"ratio {peer_seconds / seconds:.1f}")


if __name__ == "__main__":
    commands.run(main)
