"""The conditions that `final` tells apart, each with the trials and the scores that suit it.

docs/methods.md has them as a table.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from emosv.augment.kinds import CHANNEL_KINDS, NARROW_KINDS, NARROWBAND, NOISY_KINDS, PLAIN
from emosv.models import fusion
from emosv.models.calibration import Calibration, Inputs
from emosv.models.fusion import Fusion
from emosv.options import Config
from emosv.streams import chosen_streams
from emosv.systems.channel import NARROW, NOISY
from emosv.systems.ensemble import Ensemble
from emosv.systems.gates import Ramp
from emosv.systems.held_out import HeldOut
from emosv.systems.quality import OUT_OF_DOMAIN
from emosv.systems.tnorm import cohort_score
from emosv.types import Array

# The quality measures that a calibration's offset and scale follow: the test's, the enrolment's.
Quality = tuple[tuple[str, ...], tuple[str, ...]]
IN_DOMAIN = (
    ("log_seconds", "emotion", "attributes", "augmented", "surprise"),
    ("inverse_count", "emotion"),
)
ELSEWHERE = ("log_seconds", "emotion", "surprise"), ("inverse_count",)
BY_COUNT_ALONE: Quality = (), ("inverse_count",)
IN_A_CHANNEL = ("log_seconds", "emotion", "surprise", "augmented"), ("inverse_count",)
NOISY_ELSEWHERE = "noisy_out_of_domain"
ORDER = (
    OUT_OF_DOMAIN,
    "long_speech",
    "noisy_test",
    "noisy_enrolment",
    NOISY_ELSEWHERE,
    "narrowband",
    "noisy_narrowband",
)
ENOUGH_SPEAKERS = 40  # with fewer, weights soon fit the speakers and not the conditions
EVEN_FROM = 0.5  # out of domain, subsystems that say this share of what the best says count alike
LEAST_TRIALS = 30  # of either kind, for a condition to get a calibration


@dataclass(frozen=True)
class Fitted:
    ramps: list[Ramp]
    calibration: Calibration
    trials: HeldOut


@dataclass(frozen=True)
class Conditions:
    ensemble: Ensemble
    held_out: HeldOut
    config: Config
    speakers: int  # in training

    def _penalty(self, setting: float) -> float:
        return setting / self.speakers * max(1, ENOUGH_SPEAKERS / self.speakers) ** 2

    def _subsystems(self, narrow: bool = False) -> list[str]:
        """Those that tell speakers apart; with `narrow`, also through a narrow band."""
        streams = chosen_streams(self.config)
        voices = {n: own for n, own in self.ensemble.subsystems.items() if own.back_end.of_voice}
        robust = [n for n in voices if NARROWBAND not in streams[voices[n].stream].untrained_for]
        return robust if narrow and robust else list(voices)

    def _sum_rule(
        self, names: list[str], trials: HeldOut, weights: Array, cap: float = 1
    ) -> Fusion:
        def normalised(name: str) -> Fusion:
            cohort = {cohort_score(name): -self.config.final.cohort_weight}
            return {name: 1.0} | (cohort if name in self.ensemble.t_norms else {})

        scores = trials.evidence.scores
        return fusion.sum_rule(list(map(normalised, names)), scores, trials.is_target, weights, cap)

    def _calibrated(
        self, shares: Fusion, quality: Quality, trials: HeldOut, weights: Array
    ) -> Calibration:
        evidence, of_streams = trials.evidence, tuple(self.ensemble.quality.stream_measures)
        inputs = Inputs(tuple(shares), quality[0] + of_streams, quality[1] + of_streams)
        penalty = self._penalty(self.config.final.side_penalty)
        fitted = Calibration.fit(evidence, trials.is_target, weights, inputs, shares, penalty)
        return replace(fitted, weights=self.config.final.llr_scale * fitted.weights)

    def _learned(
        self, names: list[str], quality: Quality, trials: HeldOut, weights: Array
    ) -> Calibration:
        prior = self._sum_rule(names, trials, weights)
        if trials.shares_channel.any():
            subsystems = self.ensemble.subsystems.items()
            prior |= {name: 0.0 for name, own in subsystems if not own.back_end.of_voice}
        penalty = self._penalty(self.config.final.fusion_penalty)
        shares = fusion.learned(prior, trials.evidence.scores, trials.is_target, weights, penalty)
        return self._calibrated(shares, quality, trials, weights)

    def _real(self, chosen: Array) -> HeldOut:
        return self.held_out[chosen & ~self.held_out.of_test("simulated")]

    def in_domain(self) -> Fitted:
        sides = self.held_out.of_enrolment("kind"), self.held_out.of_test("kind")
        trials = self._real((sides[0] == PLAIN) & ~np.isin(sides[1], CHANNEL_KINDS))
        weights = trials.weights(trials.of_test("kind") != PLAIN, self.config.final.mismatch_share)
        calibration = self._learned(self._subsystems(), IN_DOMAIN, trials, weights)
        return Fitted([], calibration, trials)

    def _fusion_elsewhere(self, trials: HeldOut) -> tuple[Fusion, Fusion]:
        """The sum rules of the pretrained streams and of the recipe's own.

        One corpus cannot teach the weights for another: it leans on what marks its sessions.
        """
        streams, subsystems = chosen_streams(self.config), self.ensemble.subsystems
        kinds = {name: streams[subsystems[name].stream] for name in self._subsystems()}
        pretrained = [name for name in kinds if kinds[name].pretrained]
        # A back end that needs a cohort has learned too much of the training corpus.
        plain = [name for name in pretrained if name not in self.ensemble.t_norms]
        own = [name for name in kinds if name not in pretrained]
        if any(kinds[name].fine_spectra and kinds[name].carries_over for name in own):
            own = [name for name in own if kinds[name].carries_over]
        return (
            self._sum_rule(plain or pretrained, trials, trials.weights(), EVEN_FROM),
            self._sum_rule(own, trials, trials.weights(), EVEN_FROM),
        )

    def _elsewhere(self, in_domain: Fitted) -> Iterator[tuple[str, Fitted]]:
        simulated, options = self.held_out[self.held_out.of_test("simulated")], self.config.final
        clean = simulated[simulated.of_test("channel") == 0]
        if not _are_enough(clean):
            return
        encoders, own = self._fusion_elsewhere(clean)
        shares = {name: options.pretrained_share * weight for name, weight in encoders.items()}
        shares |= {name: (1 - options.pretrained_share) * weight for name, weight in own.items()}

        def fit(ramps: list[Ramp], shares: Fusion, quality: Quality, trials: HeldOut) -> Fitted:
            return Fitted(
                ramps, self._calibrated(shares, quality, trials, trials.weights()), trials
            )

        at_home = in_domain.trials[in_domain.trials.of_test("kind") == PLAIN].evidence

        def beyond(quantiles: tuple[float, float], of_test: bool) -> Ramp:
            ramp = Ramp(OUT_OF_DOMAIN, np.zeros(2), of_test=of_test)
            return replace(ramp, limits=np.quantile(ramp.values(at_home), quantiles))

        outside = beyond(options.out_of_domain_ramp, of_test=True)
        # A noisy test lies far outside too, and with a clean enrolment it is only a noisy test.
        far_outside = beyond(options.far_out_of_domain_ramp, of_test=False)
        yield OUT_OF_DOMAIN, fit([outside], shares, ELSEWHERE, clean)
        if encoders and own:
            is_long = Ramp("log_seconds", np.log(options.long_speech_ramp), of_enrolment=False)
            yield "long_speech", fit([outside, is_long], encoders, BY_COUNT_ALONE, clean)
        # A clean corpus in noise sounds no noisier than the training corpus may.
        shared, limits = simulated[simulated.shares_channel], np.array(options.not_clean_ramp)
        if self.ensemble.quality.channel and _are_enough(shared):
            # One recording's measure scatters further than an enrolment's mean does.
            not_clean = (
                Ramp(NOISY, limits, of_test=False),
                Ramp(NOISY, limits / 10, of_enrolment=False),
            )
            yield NOISY_ELSEWHERE, fit([far_outside, *not_clean], shares, ELSEWHERE, shared)

    def _in_channels(self) -> Iterator[tuple[str, Fitted]]:
        options = self.config.final
        kinds = self.held_out.of_enrolment("kind"), self.held_out.of_test("kind")
        is_noisy, test_is_noisy = (np.isin(side, NOISY_KINDS) for side in kinds)
        is_narrow = np.isin(kinds[0], NARROW_KINDS) | np.isin(kinds[1], NARROW_KINDS)
        noisy_test = Ramp(NOISY, np.array(options.noisy_test_ramp), of_enrolment=False)
        noisy_enrolment = Ramp(NOISY, np.array(options.noisy_enrolment_ramp), of_test=False)
        narrow = Ramp(NARROW, np.array(options.narrow_ramp))
        for name, (ramps, chosen) in {
            "noisy_test": ([noisy_test], ~is_noisy & test_is_noisy & ~is_narrow),
            "noisy_enrolment": ([noisy_enrolment], is_noisy & ~is_narrow),
            "narrowband": ([narrow], ~is_noisy & is_narrow),
            "noisy_narrowband": ([noisy_enrolment, narrow], is_noisy & is_narrow),
        }.items():
            if _are_enough(trials := self._real(chosen)):
                names = self._subsystems(narrow=any(ramp is narrow for ramp in ramps))
                weights = trials.weights(trials.shares_channel, options.shared_channel_prior)
                yield (
                    name,
                    Fitted(ramps, self._learned(names, IN_A_CHANNEL, trials, weights), trials),
                )

    def others(self, in_domain: Fitted) -> dict[str, Fitted]:
        """In the order in which they take over. One that has too few trials is left out."""
        channels = self._in_channels() if self.ensemble.quality.channel else ()
        fitted = dict(self._elsewhere(in_domain)) | dict(channels)
        return {name: fitted[name] for name in ORDER if name in fitted}


def _are_enough(trials: HeldOut) -> bool:
    return bool(min(trials.is_target.sum(), (~trials.is_target).sum()) >= LEAST_TRIALS)
