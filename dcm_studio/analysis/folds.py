"""Fitting on some patients and predicting the others."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from dcm_studio.analysis.scores import predictions
from dcm_studio.errors import DCMError, require_known

if TYPE_CHECKING:
    from collections.abc import Iterable

    from dcm_studio.data import Dataset
    from dcm_studio.model import DCM


class HeldOut(NamedTuple):
    predictions: pd.DataFrame
    ofv: pd.Series  # by ID


def split_folds(data: Dataset, folds: int | str, seed: int, covariates: Iterable[str]) -> list[tuple[Dataset, Dataset]]:
    """(training, held out) for each fold: a number of random folds, or those that a column names.

    A patient with a label that no other fold has could not be predicted, and so is only ever trained on.
    """
    ids = data.observations.ID.unique()
    if isinstance(folds, str):
        require_known("column", [folds], data.covariates.columns)
        fold = pd.Series(pd.factorize(data.baseline[folds].loc[ids], sort=True)[0], ids)
    elif 2 <= folds <= len(ids):
        fold = pd.Series(np.random.default_rng(seed).permutation(len(ids)) % folds, ids)
    else:
        raise DCMError(f"{len(ids)} patients with levels cannot be split into {folds} folds. Use 2 to one a patient.")
    row_fold = data.rows.ID.map(fold)
    require_known("covariate", covariates, data.covariates.columns)
    for _, labels in data.covariates[list(covariates)].select_dtypes("category").items():
        alone = row_fold.groupby(labels, observed=True).transform("nunique") == 1
        fold[fold.index.isin(data.rows.ID[alone])] = -1
    numbers = sorted(set(fold) - {-1})
    if len(numbers) < 2:
        raise DCMError("Fewer than two folds can be predicted. Untick covariates whose labels single out patients.")
    return [(data.select(fold.index[fold != each]), data.select(fold.index[fold == each])) for each in numbers]


def hold_out(model: DCM, training: Dataset, test: Dataset, seed: int) -> HeldOut:
    """Train, then give the test patients' typical predictions and their share of the objective function value."""
    from dcm_studio.fitting import fit  # here, because torch takes seconds to import

    fitted = fit(model, training, seed=seed, progress=False)
    return HeldOut(predictions(fitted, test), pd.Series(fitted.bind(test).posterior().ofv, test.ids))
