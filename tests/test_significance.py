"""Paired tests between systems, and how tables show them."""

import numpy as np
import pytest
from scipy import stats

from emosv.evaluation.bootstrap import Estimate, Measure
from emosv.evaluation.significance import Compared, eer_difference, paired_test
from emosv.evaluation.tables import Name, PValue, Table
from emosv.io.data import Utterance
from emosv.io.trials import all_trials


def bootstrapped_mean(values, rng):
    return Measure(values.mean(), rng.choice(values, (50_000, len(values))).mean(1), len(values))


def test_on_a_mean_the_test_is_students_and_over_two_corpora_welchs():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0.5, 1, 8), rng.normal(0.5, 2, 20)
    measures = [bootstrapped_mean(values, rng) for values in (first, second)]
    for found, expected, scale in (
        (paired_test(measures[0]), stats.ttest_1samp(first, 0), 1),
        (paired_test(*measures), stats.ttest_ind(first, -second, equal_var=False), 2),
    ):
        assert found.p == pytest.approx(expected.pvalue, rel=0.05)
        interval = np.divide(expected.confidence_interval(), scale)
        assert found.estimate[1:] == pytest.approx(interval, abs=0.01)


def corpus(rng, speakers, gain=0):
    """Return trials and two systems' scores. Each system has its own easy and hard speakers."""
    tests = [Utterance(f"{s}-{n}", f"{s}", "") for s in range(speakers) for n in range(10)]
    trials = all_trials(tests, tests)
    common = rng.normal(3 * trials.is_target)
    system, baseline = (
        rng.normal(common, 0.6)
        + rng.normal(0, 0.7, (speakers, speakers))[trials.model, trials.test // 10]
        for _ in range(2)
    )
    return trials, system + gain * trials.is_target, baseline


def test_equally_good_systems_are_told_apart_at_most_as_often_as_the_level_says():
    rng = np.random.default_rng(0)
    p = np.array([eer_difference([corpus(rng, 10)], 50).p for _ in range(200)])
    assert (p < 0.05).mean() <= 0.07 and 0.35 < (p < 0.5).mean() < 0.6


def test_a_gain_is_found_and_a_system_does_not_differ_from_itself():
    rng = np.random.default_rng(0)
    corpora = [corpus(rng, 12, gain=1.5) for _ in range(3)]
    each, mean = [eer_difference([c], 100) for c in corpora], eer_difference(corpora, 100)
    assert mean.estimate.value == pytest.approx(np.mean([e.estimate.value for e in each]))
    assert mean.estimate.high < 0 and mean.p < 0.001
    trials, scores, _ = corpora[0]
    assert eer_difference([(trials, scores, scores)], 100) == ((0, 0, 0), 1)


def test_a_table_shows_the_best_in_bold_with_stars_and_display_names():
    rows = [
        [Name("final", "Ours & co"), Compared(Estimate(1.04, 0.5, 2.0), 0.01), 80.0, PValue(1e-5)],
        ["plda", 0.96, 90.0, PValue(0.25)],
        ["cosine", 3.0, np.nan, PValue(np.nan)],
    ]
    table = Table("t", "T", ["system", "EER", "rate", "p"], rows)
    assert table.with_best(min, per="row").bold == {(0, 1), (1, 1)}
    table = table.with_best([None, min, max, min])
    assert table.latex().splitlines()[5:8] == [
        r"Ours \& co & \textbf{1.0\rlap{$^*$}} {[}0.5, 2.0{]} & 80.0 & \textless{}0.001 \\",
        r"plda & \textbf{1.0} & \textbf{90.0} & 0.250 \\",
        r"cosine & 3.0 & - & - \\",
    ]
    assert table.csv().splitlines()[0] == "system,EER,EER low,EER high,EER p,rate,p"
    assert table.csv().splitlines()[1].startswith("final,1.04,0.5,2.0,0.01,80.0,")
