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


def _whitener(matrix: Array) -> Array:
    """Return the inverse of a positive definite matrix's Cholesky factor.

    It goes by halves, so that nearly all the work is matrix products. numpy's own routines are
    several times slower, and scipy's threads would fight numpy's for the cores.
    """
    if (half := len(matrix) // 2) < 32:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    whitener = np.zeros_like(matrix)
    whitener[:half, :half] = top = _whitener(matrix[:half, :half])
    across = matrix[half:, :half] @ top.T
    whitener[half:, half:] = bottom = _whitener(matrix[half:, half:] - across @ across.T)
    whitener[half:, :half] = -(bottom @ across @ top)
    return whitener


def _inverse(gram: Array, ridge: Array | float) -> Array:
    """Invert gram + diag(ridge) through its Cholesky factor.

    Inverting by halves without the factor multiplies the rounding error at every level, and in
    float32 nothing is left of the inverse when the atoms are much alike.
    """
    matrix = gram.copy()
    matrix[np.diag_indices_from(matrix)] += ridge
    whitener = _whitener(matrix)
    return whitener.T @ whitener


class _Admm:
    """ADMM in Douglas-Rachford form. Its state is the codes plus the scaled dual variables.

    A step multiplies by ρ(DD' + ρI)⁻¹, which is (K, K). By Woodbury's identity that is also
    I - D(D'D + ρI)⁻¹D', two products of (K, dim): the cheaper form from K = 2 dim up.
    """

    def __init__(self, atoms: Array, coupling: float = COUPLING) -> None:
        self.atoms, self.coupling = atoms, coupling
        self.reflection: Array | None = None
        if len(atoms) > 2 * atoms.shape[1]:
            self.pull = RELAXATION * _inverse(atoms.T @ atoms, coupling) @ atoms.T
        else:
            inverse = RELAXATION * _inverse(atoms @ atoms.T, coupling)
            self.pull, self.reflection = atoms.T @ inverse, coupling * inverse
            self.reflection[np.diag_indices_from(inverse)] -= RELAXATION / 2

    def reflect(self, codes: Array, out: Array) -> Array:
        """RELAXATION times codes @ (ρ(DD' + ρI)⁻¹ - I/2). It may overwrite the codes."""
        if self.reflection is not None:
            return np.matmul(codes, self.reflection, out=out)
        np.matmul(codes @ self.atoms, self.pull, out=out)
        codes *= RELAXATION / 2
        return np.subtract(codes, out, out=out)

    def advance(self, state: Array, drive: Array, threshold: Array | float) -> None:
        """One round of steps, in place. `drive` is signals @ self.pull."""
        reflected, product = np.empty_like(state), np.empty_like(state)
        for _ in range(STEPS_PER_ROUND):
            np.clip(state, -threshold, threshold, out=reflected)
            reflected *= -2
            reflected += state
            state *= 1 - RELAXATION / 2
            state += drive
            state += self.reflect(reflected, product)

    def solve(self, signals: Array, penalties: Array, state: Array, tolerance: float) -> Array:
        """Return the codes, for one penalty a signal."""
        # In units of its own threshold, every signal's threshold is 1.
        units = (penalties[:, None] / (2 * self.coupling)).astype(signals.dtype)
        rows, moving, drive = np.arange(len(signals)), state / units, signals / units @ self.pull
        for _ in range(MAX_ROUNDS):
            before = moving.copy()
            self.advance(moving, drive, 1)
            before -= moving
            if not (going := np.abs(before, out=before).max(1) > tolerance).all():
                state[rows[~going]] = moving[~going]
                rows, moving, drive = rows[going], moving[going], drive[going]
            if len(rows) == 0:
                break
        state[rows] = moving
        codes = (state - state.clip(-1, 1)) * units
        state *= units
        return codes


def lasso(signals: Array, atoms: Array, penalty: float, tolerance: float = 1e-3) -> Array:
    """Return the codes that minimise |y - Dc|² + γ|c|₁, for atoms of length 1 or less."""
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
    """Return the best atoms of length 1 or less for fixed codes, by the Lagrange dual (Lee et al.,
    2007).

    With a multiplier for each atom, D = (C'C + Λ)⁻¹ C'Y. Newton's method improves the multipliers.
    """
    gram, correlation = codes.T @ codes, codes.T @ signals
    # Rounding errors go with the largest eigenvalue, and this norm is at least that.
    floor = 1e-6 * np.linalg.norm(gram, np.inf) + 1e-12
    for step in range(newton_steps + 1):
        multipliers = np.maximum(multipliers, floor)
        inverse = _inverse(gram, multipliers)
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
    """Return a dictionary of the signals themselves, `size` of them at most."""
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
