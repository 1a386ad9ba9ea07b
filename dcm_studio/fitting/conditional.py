"""Each subject's random effects given the population: conditional modes, by batched Gauss-Newton steps."""

from typing import NamedTuple

import numpy as np
from numba import njit

from dcm_studio.kinetics import SolverError
from dcm_studio.model import Design, ResidualError
from dcm_studio.model.likelihood import Slopes

STEP_LENGTHS = np.array([1.0, 0.5, 0.15, 0.0])
MAX_STEP, MAX_ROUNDS, TOLERANCE = 1.0, 60, 1e-7


class Posterior(NamedTuple):
    """The Laplace approximation of each subject's random effects, and each one's part of the OFV."""

    eta: np.ndarray
    covariance: np.ndarray
    ofv: np.ndarray


class Linearisation(NamedTuple):
    """The log-likelihood as a quadratic along some directions, of which the first are the random effects."""

    slopes: Slopes
    jacobian: np.ndarray  # [observation, direction]
    information: np.ndarray  # [subject, direction, direction]
    score: np.ndarray  # [subject, direction]
    covariance: np.ndarray  # [subject, random, random] of the random effects
    step: np.ndarray  # [subject, random] to their mode
    cost: np.ndarray  # [subject]: minus the log of likelihood times prior


class Subjects:
    """The subjects of a design, under a population's Ω and residual error, which a trainer may move."""

    def __init__(self, design: Design, random: tuple[str, ...], omega: np.ndarray, error: ResidualError) -> None:
        self.design, self.omega, self.error = design, omega, error
        self.likelihood = design.likelihood(error.kind)
        outputs = design.model.outputs
        self.placing = np.eye(len(outputs))[[outputs.index(name) for name in random]]
        self.eta = np.zeros((len(design.data), len(random)))

    def individual(self, typical: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Log parameters [..., segment, output] with the random effects [..., subject, random] added."""
        return typical + (eta @ self.placing)[..., self.design.subjects, :]

    def cost(self, levels: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.likelihood.cost(levels, self.error) + 0.5 * (eta @ np.linalg.inv(self.omega) * eta).sum(-1)

    def best_of(self, typical: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of candidates [candidate, subject, random], each subject's best, with its cost and its levels."""
        try:
            levels = self.design.levels(self.individual(typical, candidates))
        except SolverError:
            levels = np.full((len(candidates), len(self.design.schedule.sample_rows)), np.nan)
        costs = self.cost(levels, candidates)
        best, each = costs.argmin(0), np.arange(costs.shape[1])
        own = levels[best[self.design.schedule.sample_subject], np.arange(levels.shape[1])]
        return candidates[best, each], costs[best, each], own

    def linearise(self, typical: np.ndarray, directions: np.ndarray | None = None) -> Linearisation:
        directions = self.placing[:, None] if directions is None else directions
        levels, jacobian = self.design.sensitivities(self.individual(typical, self.eta), directions)
        self.design.schedule.require_finite(levels)
        likelihood, precision, n = self.likelihood, np.linalg.inv(self.omega), len(self.omega)
        slopes, jacobian = likelihood.slopes(levels, self.error), np.nan_to_num(jacobian[likelihood.index])
        information = self.gram(jacobian, slopes.weight)
        score = likelihood.by_subject(jacobian.T * slopes.score).T
        covariance = np.linalg.inv(information[:, :n, :n] + precision)
        step = np.matvec(covariance, score[:, :n] - self.eta @ precision)
        return Linearisation(slopes, jacobian, information, score, covariance, step, self.cost(levels, self.eta))

    def towards_modes(self, line: Linearisation) -> np.ndarray:
        """Candidate steps [candidate, subject, random]; the last is no step."""
        longest = np.abs(line.step).max(-1, keepdims=True, initial=MAX_STEP)
        return STEP_LENGTHS[: None if len(self.omega) else 1, None, None] * line.step * MAX_STEP / longest

    def ofv(self, line: Linearisation) -> np.ndarray:
        """-2 log marginal likelihood of each subject by the FOCE-I formula, less log 2π an observation."""
        return 2 * line.cost + np.linalg.slogdet(self.omega)[1] - np.linalg.slogdet(line.covariance)[1]

    def find_modes(self, typical: np.ndarray, rounds: int = MAX_ROUNDS) -> Posterior:
        """Move `eta` to the modes. A subject that has arrived stays, so none depends on who else is in the data."""
        line, moving = self.linearise(typical), np.full(len(self.eta), len(self.omega) > 0)
        for _ in range(rounds):
            if not moving.any():
                break
            eta, cost, _ = self.best_of(typical, self.eta + self.towards_modes(line) * moving[:, None])
            moving &= line.cost - cost > TOLERANCE
            self.eta = np.where((cost < line.cost)[:, None], eta, self.eta)
            line = self.linearise(typical)
        return Posterior(self.eta, line.covariance, self.ofv(line))

    def gram(self, jacobian: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each subject's sum of weight · row ⊗ row."""
        arrays = map(np.ascontiguousarray, (jacobian, weight))
        return _gram(*arrays, self.likelihood.subject, self.likelihood.subjects)

    def variance(self, jacobian: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The variance of each prediction, from its subject's covariance of the directions."""
        return _variance(np.ascontiguousarray(jacobian), np.ascontiguousarray(covariance), self.likelihood.subject)


# Compiled, because NumPy would hold a matrix for every observation.
@njit(cache=True, nogil=True)
def _gram(jacobian: np.ndarray, weight: np.ndarray, subject: np.ndarray, subjects: int) -> np.ndarray:
    n = jacobian.shape[1]
    sums = np.zeros((subjects, n, n))
    for row in range(len(jacobian)):
        for i in range(n):
            for j in range(n):
                sums[subject[row], i, j] += weight[row] * jacobian[row, i] * jacobian[row, j]
    return sums


@njit(cache=True, nogil=True)
def _variance(jacobian: np.ndarray, covariance: np.ndarray, subject: np.ndarray) -> np.ndarray:
    variance = np.zeros(len(jacobian))
    for row in range(len(jacobian)):
        for i in range(jacobian.shape[1]):
            for j in range(jacobian.shape[1]):
                variance[row] += jacobian[row, i] * covariance[subject[row], i, j] * jacobian[row, j]
    return variance
