"""A one-compartment model, whose levels the tests also work out by hand."""

import numpy as np
import pytest

from dcm_studio.data import Units
from dcm_studio.fitting import Effect, published


@pytest.fixture(scope="session")
def fit():
    return published(
        "1cmt",
        {"CL": 2.0, "V1": 20.0},
        [Effect("CL", "WT", exponent=0.75, reference=70), Effect("V1", "WT", exponent=1, reference=70)],
        omega={"CL": 0.4, "V1": 0.25},
        error={"additive": 0.1, "proportional": 0.15},
        units=Units(amount="mg", volume="L", time="h"),
    )


@pytest.fixture(scope="session")
def by_hand():
    def levels(regimen, times, eta, weight=70):
        """[draw, time]; a dose at a sample's own time has not been given yet."""
        eta, times = np.atleast_2d(eta), np.asarray(times, float)
        clearance = 2 * (weight / 70) ** 0.75 * np.exp(eta[:, :1])
        volume = 20 * weight / 70 * np.exp(eta[:, 1:])
        k, total = clearance / volume, np.zeros((len(eta), len(times)))
        for dose in regimen.expanded():
            since = np.maximum(times - dose.time, 0)
            if dose.duration:
                running = np.minimum(since, dose.duration)
                total += dose.rate / clearance * (1 - np.exp(-k * running)) * np.exp(-k * (since - running))
            else:
                total += (since > 0) * dose.amount / volume * np.exp(-k * since)
        return total

    return levels


@pytest.fixture(scope="session")
def exact_posterior(by_hand):
    def quadrature(regimen, levels):
        """A fine grid of random effects [point, 2], with the posterior weight of each."""
        axis = np.linspace(-5, 5, 301)
        standard = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
        eta = standard * [0.4, 0.25]
        f = by_hand(regimen, list(levels), eta)
        variance = 0.1**2 + (0.15 * f) ** 2
        cost = (standard**2).sum(1) + ((f - list(levels.values())) ** 2 / variance + np.log(variance)).sum(1)
        weights = np.exp(-(cost - cost.min()) / 2)
        return eta, weights / weights.sum()

    return quadrature
