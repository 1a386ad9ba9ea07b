"""One subject's rows as the three things a clinician keeps: covariates, doses and levels since the last reset."""

import math

import numpy as np
import pandas as pd

from dcm_studio.data import Dataset
from dcm_studio.data.rows import RESET
from dcm_studio.dosing.clock import INSTANT, starts_of, tidy, time_step


def last_reset(data: Dataset) -> int:
    """The row from which the clock and the amounts run unbroken."""
    return max(data.rows.index[data.rows.EVID >= RESET], default=0)


def covariate_changes(data: Dataset, covariates: pd.DataFrame) -> pd.DataFrame:
    """TIME and the covariates, cut to one row for the start and one for each change, which holds from then on."""
    first = last_reset(data)
    values, rows = covariates.loc[first:], data.rows.loc[first:]
    times = rows.TIME
    if data.covariate_rule == "nocb":
        times = (times.shift() + INSTANT).fillna(times)
    else:
        times = times + INSTANT * (rows.DV.notna().groupby(times).cumsum() > rows.DV.notna())
    changed = (values.ne(values.shift()) & values.notna()).any(axis=1) | (values.index == first)
    return pd.concat([times.rename("TIME"), values], axis=1)[changed].reset_index(drop=True)


def levels_of(data: Dataset) -> pd.DataFrame:
    """TIME, DV, CENS and LIMIT. A level that follows a dose at its own time is put an instant later."""
    first = last_reset(data)
    levels = data.observations.loc[first:, ["TIME", "DV", "CENS", "LIMIT"]]
    times, follows = levels.TIME.to_numpy(), np.zeros(len(levels), bool)
    for dose in data.doses.loc[first:].itertuples():
        starts = dose.TIME + dose.II * np.arange(dose.ADDL + 1)
        if not (dose.RATE or dose.DUR):
            follows |= np.isin(times, starts) & (levels.index > dose.Index)
    return levels.assign(TIME=times + INSTANT * follows).reset_index(drop=True)


def latest(data: Dataset) -> float:
    """The first round time at which all recorded levels have been drawn and all doses given."""
    regimen, levels = data.regimen, levels_of(data).TIME.tolist()
    starts = [starts_of(dose)[-1] for dose in regimen]
    end = max([*levels, *([regimen.end] if starts else [])], default=0.0)
    step = time_step(end - data.rows.TIME.loc[last_reset(data) :].min() or 100, data.units) if starts else 1
    return tidy((math.floor(end / step) + 1) * step) if starts and end - max(starts) < 2 * INSTANT else float(end)
