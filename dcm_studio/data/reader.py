"""From a clean NONMEM-style table to a data set."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcm_studio.data.dataset import Dataset
from dcm_studio.data.roles import weight_column
from dcm_studio.data.rows import BLANK_ROW, block, is_dose, to_frame
from dcm_studio.data.units import Units


def read(
    source: Any, *, name: str | None = None, covariate_rule: str = "locf", units: Units | None = None, **options: Any
) -> Dataset:
    """Read a table of dose and sample rows."""
    if not isinstance(source, pd.DataFrame):
        source = pd.read_csv(io.BytesIO(source) if isinstance(source, bytes) else Path(source), na_values=".")
    subjects, ids = pd.factorize(source.ID.astype(str))
    table = source.assign(SUBJECT=subjects, LINE=np.arange(len(source)) + 2)
    table = table.sort_values("SUBJECT", kind="stable", ignore_index=True)
    given = {key: table[key].fillna(blank) for key, blank in BLANK_ROW.items() if key in table}
    columns = block(len(table), **{"EVID": given["AMT"] > 0, **given})
    dose = is_dose(columns["EVID"])
    columns["DV"][(columns["EVID"] != 0) | (table.get("MDV", 0) == 1)] = np.nan
    columns["CMT"] = np.where(dose, np.maximum(columns["CMT"], 1), 0)
    covariates = table.drop(columns=["ID", "MDV", *BLANK_ROW], errors="ignore")
    covariates = covariates.astype(
        {key: float if c.dtype.kind in "bif" else "category" for key, c in covariates.items()}
    )
    return Dataset(
        to_frame(columns, ids), covariates, units or Units(), weight_column(covariates), covariate_rule, name or "data"
    )
