"""Sparse coding and dictionary learning (Chen and Yang, section 3).

Signals and atoms are rows: signals (n, dim) are approximated by codes (n, K) @ atoms (K, dim).
All signals are coded together by ADMM, whose step is one matrix product. The problem is convex in
the codes, so it reaches the solution that feature-sign search finds one signal at a time.
"""

import numpy as np

from emosv.models.vectors import unit_length
from emosv.types import Array

COUPLING = 0.8  # ADMM's rho, for atoms of unit length and the loss |y - Dc|² / 2
BOUNDED_COUPLING = 0.1  # Eq. 5 has small penalties and more atoms than dimensions
RELAXATION = 1.8  # over-relaxed ADMM needs about half the steps
STEPS_PER_ROUND, MAX_ROUNDS = 3, 700
BISECTIONS = 14


def objective(signals: Array, atoms: Array, codes: Array, penalty: float) -> float:
    """Eq. 4 and Eq. 7, per signal: |y - Dc|² + γ|c|₁."""
    error = np.square(signals - codes @ atoms).sum(dtype=np.float64)
    return float(error + penalty * np.abs(codes).sum(dtype=np.float64)) / len(signals)


def _inverse(matrix: Array) -> Array:
    """Of a positive definite matrix, by halves, so that nearly all the work is matrix products.

    numpy's own is several times slower, and scipy's threads would fight numpy's for the cores.
    """
    if (half := len(matrix) // 2) < 32:
        return np.linalg.inv(matrix)
    top = _inverse(matrix[:half, :half])
    across = top @ matrix[:half, half:]
    bottom = _inverse(matrix[half:, half:] - matrix[half:, :half] @ across)
    corner = -across @ bottom
    return np.block([[top - corner @ across.T, corner], [corner.T, bottom]])


class _Admm:
    """ADMM in Douglas-Rachford form. Its state is the codes plus the scaled dual variables."""

    def __init__(self, atoms: Array, coupling: float = COUPLING) -> None:
        self.coupling = coupling
        identity = np.eye(len(atoms), dtype=atoms.dtype)
        inverse = _inverse(atoms @ atoms.T + coupling * identity)
        self.pull = RELAXATION * (inverse @ atoms).T
        self.reflect = RELAXATION * (coupling * inverse - identity / 2)

    def advance(self, state: Array, drive: Array, threshold: Array | float) -> None:
        """One round of steps, in place. `drive` is signals @ self.pull."""
        reflected, product = np.empty_like(state), np.empty_like(state)
        for _ in range(STEPS_PER_ROUND):
            np.clip(state, -threshold, threshold, out=reflected)
            reflected *= -2
            reflected += state
            state *= 1 - RELAXATION / 2
            state += drive
            state += np.matmul(reflected, self.reflect, out=product)

    def solve(self, signals: Array, penalties: Array, state: Array, tolerance: float) -> Array:
        """Codes for one penalty a signal. Each stops by itself, so none depends on another."""
        # In units of its own threshold, every signal's threshold is 1.
        units = (penalties[:, None] / (2 * self.coupling)).astype(signals.dtype)
        rows, moving, drive = np.arange(len(signals)), state / units, signals / units @ self.pull
        for _ in range(MAX_ROUNDS):
            before = moving.copy()
            self.advance(moving, drive, 1)
            state[rows] = moving
            before -= moving
            if not (going := np.abs(before, out=before).max(1) > tolerance).any():
                break
            rows, moving, drive = rows[going], moving[going], drive[going]
        codes = (state - state.clip(-1, 1)) * units
        state *= units
        return codes


def lasso(signals: Array, atoms: Array, penalty: float, tolerance: float = 1e-3) -> Array:
    """The codes that minimise |y - Dc|² + γ|c|₁, for atoms of length 1 or less."""
    state = np.zeros((len(signals), len(atoms)), signals.dtype)
    return _Admm(atoms).solve(signals, np.full(len(signals), penalty), state, tolerance)


def code_within(signals: Array, atoms: Array, bounds: Array) -> Array:
    """Eq. 5: the least |c|₁ with |y - Dc|² at most each signal's bound.

    That is the lasso solution whose error meets the bound, and the error grows with the penalty,
    so bisection finds it. If the atoms cannot get that close, the code is their closest fit.
    """
    admm = _Admm(atoms, BOUNDED_COUPLING)
    state = np.zeros((len(signals), len(atoms)), signals.dtype)
    high = 2 * np.abs(signals @ atoms.T).max(1) + 1e-12  # from this penalty up the code is zero
    low = high / 1000
    for _ in range(BISECTIONS):
        middle = np.sqrt(low * high)
        codes = admm.solve(signals, middle, state, 5e-4)
        within = np.square(signals - codes @ atoms).sum(1) <= bounds
        low, high = np.where(within, middle, low), np.where(within, high, middle)
    return admm.solve(signals, low, state, 1e-4)


def fit_atoms(signals: Array, codes: Array, multipliers: Array, newton_steps: int) -> Array:
    """The best atoms of length 1 or less for fixed codes, by the Lagrange dual (Lee et al., 2007).

    With a multiplier for each atom, D = (C'C + Λ)⁻¹ C'Y. Newton's method improves the multipliers.
    """
    gram, correlation = codes.T @ codes, codes.T @ signals
    floor = 1e-5 * gram.diagonal().mean() + 1e-12
    for step in range(newton_steps + 1):
        multipliers = np.maximum(multipliers, floor)
        inverse = _inverse(gram + np.diag(multipliers))
        atoms = inverse @ correlation
        lengths = np.linalg.norm(atoms, axis=1)
        if step < newton_steps:
            free = np.flatnonzero((lengths > 1) | (multipliers > floor) & (lengths > 0))
            hessian = (inverse * (atoms @ atoms.T))[np.ix_(free, free)]
            # The step is for 1 / length, which is nearly linear in the multipliers.
            excess = (lengths**2 * (lengths - 1))[free]
            multipliers[free] += np.linalg.solve(hessian, excess)
    return atoms / np.maximum(lengths, 1)[:, None]


def exemplars(signals: Array, size: int, rng: np.random.Generator) -> Array:
    """A dictionary of the signals themselves, `size` of them at most."""
    return unit_length(signals[np.sort(rng.permutation(len(signals))[:size])])


def learn_dictionary(signals: Array, atoms: Array, penalty: float, iterations: int) -> Array:
    """Eq. 7 from a starting dictionary: improve the codes, then the atoms, in turn."""
    state = np.zeros((len(signals), len(atoms)), signals.dtype)
    threshold = penalty / (2 * COUPLING)
    for remaining in reversed(range(iterations)):
        admm = _Admm(atoms)
        admm.advance(state, signals @ admm.pull, threshold)
        codes = state - state.clip(-threshold, threshold)
        use = np.abs(codes).sum(0)
        # At a solution each multiplier is γ/2 times its atom's use, so that start needs few steps.
        fitted = fit_atoms(signals, codes, penalty / 2 * use, newton_steps=0 if remaining else 3)
        atoms = np.where(use[:, None] > 0, unit_length(fitted), atoms)
    return atoms
