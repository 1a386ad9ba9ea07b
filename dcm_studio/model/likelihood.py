"""The likelihood of a data set's observations, censored ones included (M3)."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from dcm_studio.data import Dataset
from dcm_studio.model.error import ResidualError

# Error that scales with the prediction sees sqrt(f² + (FLOOR · y)²), which keeps a prediction of 0 finite.
FLOOR = 0.01
_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


class Slopes(NamedTuple):
    """Derivatives of the log-likelihood, one entry an observation."""

    score: np.ndarray  # by the prediction
    weight: np.ndarray  # information on the prediction
    mean_weight: np.ndarray  # the part of it that does not come through the variance
    spread_score: np.ndarray  # by the log of the standard deviation
    informative: np.ndarray  # 1 for a measured value, less for a censored one
    shares: np.ndarray  # [observation, part]: the share of the variance in each of the error's parts


class Likelihood:
    """Observations that count under one kind of error. `index` says which of the data's samples they are."""

    def __init__(self, data: Dataset, kind: str, dosed: np.ndarray) -> None:
        """`dosed` says which samples can hold drug at all."""
        rows = data.rows
        is_sample, subject = rows.EVID.to_numpy() == 0, rows.SUBJECT.to_numpy()
        y, censored, limit = (rows[name].to_numpy()[is_sample] for name in ("DV", "CENS", "LIMIT"))
        # In the others the prediction is 0 whatever the parameters. Only additive error can speak of that.
        self.index = np.flatnonzero(~np.isnan(y) & (dosed | (kind == "additive")))
        self.left_out = int((~np.isnan(y)).sum()) - len(self.index)
        y, censored, limit, dosed = y[self.index], censored[self.index], limit[self.index], dosed[self.index]
        self.subject, self.subjects = subject[is_sample][self.index], len(data)
        self._occupied, self._starts = np.unique(self.subject, return_index=True)

        smallest = y[y > 0].min() if (y > 0).any() else 1.0
        stated = y[(censored == 1) & (y > 0)]
        if kind in ("proportional", "lognormal"):  # neither can give a value of 0 or below
            zeros, at = (y <= 0) & (censored >= 0), stated.min() if len(stated) else smallest
        else:
            clipped = ((y == 0) & dosed).any() and not (y < 0).any()
            zeros, at = (y == 0) & (censored == 0) & clipped, stated.min() if len(stated) else 0.0
        self.zeros, self.zero_limit = int(zeros.sum()), float(at)
        # Data that drop from their smallest level to zero are no more precise than that gap.
        self.resolution = smallest / 2 if self.zeros and not at else 0.0
        self.y = np.where(zeros, at, y)
        self.censored = np.flatnonzero(zeros | (censored != 0))
        above = censored == -1
        # A limit of 0 only says that concentrations are positive, which the prediction already is.
        limit = np.where((limit > 0) & ~zeros, limit, np.where(above, np.inf, -np.inf))
        self._interval = np.where(above, [self.y, limit], [limit, self.y])[:, self.censored]
        self._floor = FLOOR * np.where(self.y > 0, self.y, smallest)
        self._constant = np.log(self.y) if kind == "lognormal" else np.zeros(len(y))

    def __len__(self) -> int:
        return len(self.index)

    def by_subject(self, values: np.ndarray) -> np.ndarray:
        """Sums [..., subject] of values [..., observation]."""
        sums = np.zeros((*values.shape[:-1], self.subjects))
        if len(self):
            sums[..., self._occupied] = np.add.reduceat(values, self._starts, axis=-1)
        return sums

    def cost(self, levels: np.ndarray, error: ResidualError) -> np.ndarray:
        """Minus the log-likelihood [..., subject] of levels [..., sample], less log sqrt(2π) a measured value."""
        mean, sd, _ = self._moments(levels[..., self.index], error)
        cost = 0.5 * ((error.transform(self.y) - mean) / sd) ** 2 + np.log(sd) + self._constant
        if len(self.censored):
            cost[..., self.censored] = -_log_between(*self._limits(mean, sd, error))
        return np.nan_to_num(self.by_subject(cost), nan=np.inf, posinf=np.inf)

    def slopes(self, levels: np.ndarray, error: ResidualError) -> Slopes:
        """At levels [..., sample]."""
        f = levels[..., self.index]
        mean, sd, size = self._moments(f, error)
        z = (error.transform(self.y) - mean) / sd
        mean_score, spread_score, informative = z, z**2 - 1, np.ones_like(z)
        if len(self.censored):
            limits = np.clip(self._limits(mean, sd, error), -1e4, 1e4)
            density = np.exp(np.minimum(-0.5 * limits**2 - _LOG_ROOT_2PI - _log_between(*limits), 20))
            a, b = density[0] - density[1], limits[0] * density[0] - limits[1] * density[1]
            mean_score[..., self.censored], spread_score[..., self.censored] = a, b
            informative[..., self.censored] = np.clip(a**2 - b, 0, 1)
        if error.kind == "lognormal":
            mean_slope, spread_slope, shares = f / size**2 / sd, 0 * f, np.ones((*f.shape, 1))
        else:
            mean_slope, spread_slope = 1 / sd, error.proportional**2 * f / sd**2
            share = {"additive": (error.additive / sd) ** 2, "proportional": (error.proportional * size / sd) ** 2}
            shares = np.stack([share[part] for part in error.parts], -1)
        mean_weight = informative * mean_slope**2
        return Slopes(
            mean_score * mean_slope + spread_score * spread_slope,
            mean_weight + 2 * informative * spread_slope**2,
            mean_weight, spread_score, informative, shares,
        )  # fmt: skip

    def _moments(self, f: np.ndarray, error: ResidualError) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = np.sqrt(f**2 + self._floor**2)
        return np.log(size) if error.kind == "lognormal" else f, error.sd(size), size

    def _limits(self, mean: np.ndarray, sd: np.ndarray, error: ResidualError) -> list[np.ndarray]:
        return [(error.transform(end) - mean[..., self.censored]) / sd[..., self.censored] for end in self._interval]


def _log_between(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """log(Φ(upper) - Φ(lower)), mirrored into the left tail, where it does not round to log 0."""
    mirrored = lower > -upper
    low, high = log_ndtr(np.where(mirrored, -upper, lower)), log_ndtr(np.where(mirrored, -lower, upper))
    return high + np.log(np.maximum(-np.expm1(low - high), 1e-300))
