"""Replicates of a study under a fit: the same patients, doses and sample times, with new random effects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from dcm_studio.data import Dataset
    from dcm_studio.fitting import Fit

VALUES_AT_ONCE = 2_000_000  # bounds the memory that a large study takes


def true_levels(fit: Fit, data: Dataset, replicates: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Blocks [replicate, observation] of concentrations before residual error."""
    predictor = fit.bind(data)
    observed = data.samples.DV.notna().to_numpy()
    block = max(1, VALUES_AT_ONCE // len(data.rows))
    for start in range(0, replicates, block):
        size = min(block, replicates - start)
        if fit.random:
            eta = rng.multivariate_normal(np.zeros(len(fit.random)), fit.omega.to_numpy(), (size, len(data)))
            yield predictor.concentrations(eta)[:, observed]
        else:
            yield np.tile(predictor.concentrations()[observed], (size, 1))
