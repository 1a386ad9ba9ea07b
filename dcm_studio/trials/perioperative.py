"""A simulated perioperative study, of the size of the one that the paper used."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dcm_studio.data import Dataset, read
from dcm_studio.fitting import hazendonk
from dcm_studio.trials.cohort import adults, children, whole_vials

# From this hour on: the level aimed at, in IU/mL.
_AIMS = ((0, 0.9), (24, 0.65), (120, 0.4))
_LOWEST_LEVEL = 0.01


def surgery(n: int = 110, seed: int = 0) -> Dataset:
    """Return `n` adults and children around an incision at time 0, with about 13 levels each.

    Doses follow weight and the day, never a measured level, so simulations of these designs need no correction.
    """
    rng, model = np.random.default_rng(seed), hazendonk()
    young = round(0.37 * n)
    people = pd.concat([adults(n - young, rng), children(young, rng)]).iloc[rng.permutation(n)].to_dict("records")
    rows = [
        {"ID": i, **event, **person}
        for i, person in enumerate(people, 1)
        for event in _stay(person["WT"], person["MAJOR"], rng)
    ]
    table = pd.DataFrame(rows).round({"TIME": 2}).sort_values(["ID", "TIME"], kind="stable")
    design = read(table, name="simulated surgery", columns={"DV": None}, units=model.units)
    eta = rng.multivariate_normal(np.zeros(len(model.random)), model.omega, n, method="cholesky")
    levels = model.error.sample(model.bind(design).concentrations(eta), rng)
    return design.with_levels(np.maximum(levels, _LOWEST_LEVEL))


def _stay(weight: float, major: int, rng: np.random.Generator) -> Iterator[dict[str, float]]:
    """Yield one patient's doses, and their samples as rows with no amount."""
    days = int(rng.integers(6, 12) if major else rng.integers(4, 9))
    loading = -rng.uniform(0.75, 1.5)
    yield {"TIME": loading, "AMT": float(whole_vials(rng.uniform(40, 55) * weight))}
    yield from ({"TIME": time} for time in (loading + rng.uniform(0.25, 0.5), rng.uniform(1.5, 3), rng.uniform(5, 7.5)))
    clearance = 2.7 * weight * (weight / 70) ** -0.35 * rng.uniform(0.85, 1.15)  # the prescriber's guess, in mL/h
    continuous = rng.random() < 0.5
    for day in range(days):
        start = 24 * day
        rate = clearance * next(level for since, level in reversed(_AIMS) if start >= since)
        if continuous:
            rate = max(5 * round(rate / 5), 5)
            yield {"TIME": start, "AMT": 24 * rate, "RATE": rate}
            yield {"TIME": start + rng.uniform(19, 23)}
        else:
            # Troughs lie below the mean level, so boluses need more than the infusion would.
            yield from ({"TIME": start + hour, "AMT": float(whole_vials(1.3 * 12 * rate))} for hour in (10, 22))
            yield {"TIME": start + rng.uniform(21, 21.9)}
        if rng.random() < (0.1 if continuous else 0.45):
            yield {"TIME": start + (rng.uniform(8, 12) if continuous else rng.uniform(22.25, 22.75))}
    yield {"TIME": 24 * days + rng.uniform(8, 24)}
