"""Whether two systems differ: a paired t-test whose standard error comes from the bootstrap.

With n speakers, t = d / sqrt(var(d*) n / (n - 1)) has n - 1 degrees of freedom, where d is the
difference and d* its replicates. Percentiles of d* would reject too often with a dozen speakers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from emosv.evaluation.bootstrap import Bootstrap, Estimate, Measure
from emosv.evaluation.partitions import ALL, whole
from emosv.io.trials import Trials
from emosv.options import DecisionOptions
from emosv.types import Array

LEVEL = 0.05


class Compared(NamedTuple):
    """A figure with a two-sided p-value. As a table's cell, it is starred if p < LEVEL."""

    estimate: Estimate
    p: float


def paired_test(*differences: Measure) -> Compared:
    """Test `system - baseline`, of two measures on the same trials, against zero.

    Several differences must come from corpora with different speakers. Their mean is tested:
    the variances add, and Welch's formula gives the degrees of freedom. The interval is the
    test's, so it excludes zero exactly when p < LEVEL.
    """
    mean = float(np.mean([difference.value for difference in differences]))
    draws = [d.replicates[~np.isnan(d.replicates)] for d in differences]
    freedom = np.array([difference.speakers - 1 for difference in differences])
    if np.isnan(mean) or freedom.min() < 1 or min(map(len, draws)) < 2:
        return Compared(Estimate(mean), np.nan)
    variances = np.array([d.var() for d in draws]) * (freedom + 1) / freedom / len(draws) ** 2
    if not (variance := variances.sum()):
        # Equal systems do not differ, and any other constant difference leaves t undefined.
        return Compared(Estimate(mean), np.nan) if mean else Compared(Estimate(0.0, 0.0, 0.0), 1.0)
    welch, error = variance**2 / (variances**2 / freedom).sum(), np.sqrt(variance)
    margin = float(stdtrit(welch, 1 - LEVEL / 2) * error)
    p = float(2 * stdtr(welch, -abs(mean) / error))
    return Compared(Estimate(mean, mean - margin, mean + margin), p)


def eer_difference(corpora: Sequence[tuple[Trials, Array, Array]], replicates: int) -> Compared:
    """Return a system's EER minus a baseline's, in points, as the mean over the corpora.

    A corpus is its trials, the system's scores and the baseline's. If the systems have been
    summarised already, give `paired_test` the differences of their `measures["eer"]` instead.
    """
    differences = []
    for trials, *systems in corpora:
        bootstrap = Bootstrap(trials, DecisionOptions(0.5, 1, 1), replicates)
        system, baseline = (bootstrap.summarise(s, whole(trials))[ALL].measures for s in systems)
        differences.append(system["eer"] - baseline["eer"])
    return paired_test(*differences)
