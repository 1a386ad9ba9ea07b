"""What a fit has learned: the effect of each covariate on each parameter, against the reference patient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dcm_studio.analysis.covariates import label, model_covariates

if TYPE_CHECKING:
    from dcm_studio.data import Dataset
    from dcm_studio.fitting import Fit

COLUMNS = ["covariate", "parameter", "value", "label", "estimate", "ratio", "lower", "upper"]
DRAWS = 400


def covariate_effects(fit: Fit, data: Dataset | None = None, *, points: int = 41, seed: int = 0) -> pd.DataFrame:
    """Each parameter as one covariate runs over its training range or labels, the others held at the reference.

    `estimate` is the parameter and `ratio` its multiple of the reference patient's, with a 95% interval (lower, upper)
    that is NaN if the fit has no uncertainty. `value` is NaN for labels and 0/1 flags. Pairs with no effect
    at all are left out. `data` gives the ranges that a published model does not state.
    """
    ranges = _ranges(fit, data)
    flags = {name: ends for name, ends in ranges.items() if ends == (0, 1) and fit.reference[name] in ends}
    grids = {name: np.linspace(low, high, points) for name, (low, high) in ranges.items()}
    table = _effects(fit, grids | flags | fit.levels, seed)
    return table.assign(value=table.value.mask(table.covariate.isin(flags)))


def forest(fit: Fit, data: Dataset | None = None, *, seed: int = 0) -> pd.DataFrame:
    """`covariate_effects` at each other label and the 5th and 95th percentiles in `data` (else the training range)."""
    settings: dict[str, Sequence] = {
        name: [level for level in levels if level != fit.reference[name]] for name, levels in fit.levels.items()
    }
    for name, extremes in _ranges(fit, data).items():
        ends = (
            extremes
            if data is None
            else model_covariates(fit, data)[name].quantile([0.05, 0.95], interpolation="nearest")
        )
        settings[name] = sorted(set(ends) - {fit.reference[name]}) or sorted(set(extremes) - {fit.reference[name]})
    return _effects(fit, settings, seed)


def _ranges(fit: Fit, data: Dataset | None) -> dict[str, tuple[float, float]]:
    numbers = pd.DataFrame() if data is None else model_covariates(fit, data).select_dtypes("number")
    return {name: (values.min(), values.max()) for name, values in numbers.items()} | fit.ranges


def _effects(fit: Fit, settings: dict, seed: int) -> pd.DataFrame:
    tables = []
    for name in fit.covariates:
        values = list(settings.get(name, ()))
        patients = pd.DataFrame([fit.reference, *({**fit.reference, name: value} for value in values)])
        typical = fit.parameters(patients)
        # Ratios within a draw: what the patient shares with the reference cancels, leaving the effect's own doubt.
        draws = fit.parameter_draws(patients, DRAWS, seed)
        with np.errstate(invalid="ignore", divide="ignore"):  # a parameter fixed at zero has no ratio
            lower, upper = np.quantile(draws[:, 1:] / draws[:, :1], [0.025, 0.975], axis=0)
        for index, parameter in enumerate(typical):
            reference, estimate = typical[parameter].iloc[0], typical[parameter].to_numpy()[1:]
            if reference == 0 or np.allclose(estimate, reference, rtol=1e-9, atol=0):
                continue
            columns = {
                "covariate": name,
                "parameter": parameter,
                "value": np.nan if name in fit.levels else values,
                "label": [label(value) for value in values],
                "estimate": estimate,
                "ratio": estimate / reference,
                "lower": lower[:, index] if fit.has_uncertainty else np.nan,
                "upper": upper[:, index] if fit.has_uncertainty else np.nan,
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
