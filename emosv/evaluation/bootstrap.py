"""Every measure on subsets of the trials, with intervals from a bootstrap over speakers."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from emosv.evaluation import metrics
from emosv.evaluation.partitions import Partition
from emosv.io.trials import Trials
from emosv.options import DecisionOptions
from emosv.types import Array

BINS = 200
PAIRS_AT_ONCE, TRIALS_AT_ONCE = 4096, 500_000


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Measure:
    """Replicate i of every measure has the same speakers, so differences and means are paired."""

    value: float
    replicates: Array
    speakers: int = 0  # with target trials, which set a test's degrees of freedom

    def __sub__(self, other: Measure) -> Measure:
        return Measure(self.value - other.value, self.replicates - other.replicates, self.speakers)

    @staticmethod
    def mean(measures: Sequence[Measure]) -> Measure:
        values, replicates = [m.value for m in measures], [m.replicates for m in measures]
        return Measure(float(np.mean(values)), np.mean(replicates, 0), measures[0].speakers)

    @property
    def estimate(self) -> Estimate:
        defined = self.replicates[~np.isnan(self.replicates)]
        interval = np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else []
        return Estimate(self.value, *interval)


@dataclass(frozen=True)
class Summary:
    """One system on one subset of the trials."""

    measures: dict[str, Measure]  # rates are in percent
    trials: int
    target_trials: int

    def without_llr_measures(self) -> Summary:
        """actDCF and Cllr mean nothing for scores that are not log-likelihood ratios."""
        blank = Measure(np.nan, np.full(1, np.nan))
        return replace(self, measures=self.measures | {"act_dcf": blank, "cllr": blank})


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, np.nan)


def _coarsest(tally: Array) -> Array:
    """A bin that holds no target in any replicate joins the one below, which changes no measure."""
    starts = tally[1].any(0)
    starts[[0, -2, -1]] = True
    return np.add.reduceat(tally, np.flatnonzero(starts), -1)


def _detection(tally: Array, decision: DecisionOptions) -> dict[str, Array]:
    """Return the measures of a tally, (nontarget or target, ..., bins + 2).

    NaN if it lacks either class.

    After its counts in each bin of scores, a class has its summed Cllr terms and its errors.
    """
    counts = tally[..., :-2]
    nontargets, targets = counts
    costs, errors = (_ratio(tally[..., column], counts.sum(-1)) for column in (-2, -1))
    rates = metrics.error_rates(targets, nontargets)
    values = {
        "eer": 100 * metrics.hull_eer(*rates),
        "eer_kaldi": 100 * metrics.kaldi_eer(targets, nontargets),
        "min_dcf": metrics.min_dcf(*rates, decision),
        "act_dcf": metrics.dcf(errors[1], errors[0], decision),
        "cllr": costs.mean(0),
    }
    return {name: np.where(np.isnan(values["cllr"]), np.nan, v) for name, v in values.items()}


def pairing_digest(trials: Trials) -> str:
    """Lists with one digest have the same trials, in any order, and get the same draws."""
    sides = [[(each.id, each.speaker) for each in side] for side in (trials.models, trials.tests)]
    digest, codes = hashlib.sha256(), trials.is_target.astype(np.int64)
    digest.update(repr(sorted({speaker for side in sides for _, speaker in side})).encode())
    for side, index in zip(sides, (trials.model, trials.test), strict=True):
        used = sorted(np.unique(index).tolist(), key=side.__getitem__)
        rank = np.zeros(len(side), np.int64)
        rank[used] = np.arange(len(used))
        codes = codes * len(used) + rank[index]
        digest.update(repr([side[position] for position in used]).encode())
    digest.update(np.sort(codes).tobytes())
    return digest.hexdigest()


class Bootstrap:
    """Speakers drawn with replacement. A trial counts once for each copy of its pair of speakers.

    The pool of rivals in identification stays as it is; only the tested speakers are redrawn.
    """

    def __init__(self, trials: Trials, decision: DecisionOptions, replicates: int) -> None:
        self.trials, self.decision = trials, decision
        names = [model.speaker for model in trials.models] + [u.speaker for u in trials.tests]
        speakers, index = np.unique(names, return_inverse=True)
        enrolled, self._tested = np.split(index, [len(trials.models)])
        rng, count = np.random.default_rng(0), len(speakers)
        self.copies = np.empty((count, replicates), np.float32)
        for replicate in range(replicates):
            self.copies[:, replicate] = rng.multinomial(count, np.full(count, 1 / count))

        pairs, pair = np.unique(
            self._tested[trials.test] * count + enrolled[trials.model], return_inverse=True
        )
        self._pairs, self._pair = np.column_stack(np.divmod(pairs, count)), pair.astype(np.int32)
        order = np.argsort(pair, kind="stable").astype(np.int32)
        starts = np.searchsorted(pair[order], np.arange(PAIRS_AT_ONCE, len(pairs), PAIRS_AT_ONCE))
        self._runs = np.split(order, sorted({*starts, *range(0, len(order), TRIALS_AT_ONCE)})[1:])

    def _drawn_tallies(self, partition: Partition, scores: Array, terms: Array) -> Array:
        """Return tallies for `_detection`: (subset, nontarget or target, replicate, bins + 2)."""
        is_target, width = self.trials.is_target, BINS + 3
        # Replicates use at most BINS thresholds, closest together among the weakest targets.
        edges = np.quantile(scores[is_target], np.linspace(0, 1, BINS) ** 2, method="lower")
        tallies = np.zeros((len(partition.names) * 2 * width, self.copies.shape[1]))
        for run in self._runs:
            rows = run[partition.subset[run] >= 0]
            pairs, pair = np.unique(self._pair[rows], return_inverse=True)
            tested, enrolled = self._pairs[pairs].T
            copies = self.copies[enrolled]
            copies[tested == enrolled] = 1
            copies *= self.copies[tested]

            start = (partition.subset[rows].astype(np.int32) * 2 + is_target[rows]) * width
            bins = np.searchsorted(edges, scores[rows], "right")
            cells = np.concatenate([start + bins, start + width - 2, start + width - 1])
            values = np.concatenate([np.ones(len(rows), np.float32), *terms[:, rows]], dtype="f")
            by_pair = coo_array((values, (cells, np.tile(pair, 3))), (len(tallies), len(pairs)))
            tallies += by_pair.tocsr() @ copies
        return tallies.reshape(len(partition.names), 2, width, self.copies.shape[1]).swapaxes(2, 3)

    def _mean_over_tests(self, values: Array) -> Measure:
        known, speakers = ~np.isnan(values), len(self.copies)
        sums = np.bincount(self._tested[known], values[known], speakers)
        counts = np.bincount(self._tested[known], minlength=speakers)
        replicates = _ratio(sums @ self.copies, counts @ self.copies)
        value = float(_ratio(np.array(sums.sum()), np.array(counts.sum())))
        return Measure(value, replicates, int(np.count_nonzero(counts)))

    def _summary(self, rows: Array, scores: Array, terms: Array, drawn: Array) -> Summary:
        trials, scores, terms = self.trials.select(rows), scores[rows], terms[:, rows]
        targets, nontargets = metrics.bin_counts(scores, trials.is_target)
        sums = [terms[:, kind].sum(1) for kind in (~trials.is_target, trials.is_target)]
        exact = _detection(np.hstack([[nontargets, targets], sums]), self.decision)
        speakers = len(np.unique(self._tested[trials.test[trials.is_target]]))
        measures = {
            name: Measure(float(exact[name]), replicates, speakers)
            for name, replicates in _detection(_coarsest(drawn), self.decision).items()
        }
        measures["min_cllr"] = Measure(metrics.min_cllr(targets, nontargets), np.zeros(0))
        measures["identification"] = self._mean_over_tests(
            100 * metrics.per_test(trials, scores)[0]
        )
        return Summary(measures, len(scores), int(targets.sum()))

    def summarise(self, scores: Array, partition: Partition) -> dict[str, Summary]:
        if not partition.names:
            return {}
        is_target = self.trials.is_target
        errors = (scores >= self.decision.threshold) != is_target
        terms = np.stack([metrics.trial_costs(scores, is_target), errors])
        drawn = self._drawn_tallies(partition, scores, terms)
        return {
            name: self._summary(partition.subset == subset, scores, terms, drawn[subset])
            for subset, name in enumerate(partition.names)
        }
