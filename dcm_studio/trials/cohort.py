"""Virtual patients with haemophilia A, who follow the factor VIII model of Hazendonk et al. 2016."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dcm_studio.data import Dataset, read
from dcm_studio.fitting import hazendonk

VIAL = 250
NOISE = 0.05  # IU/mL, in the paper's simulation


def adults(n: int, seed: int | np.random.Generator = 0) -> pd.DataFrame:
    """Return WT, AGE, BGO and MAJOR of `n` adults, around the study's medians of 80 kg and 48 years."""
    rng = np.random.default_rng(seed)
    return _patients(
        80 * np.exp(0.17 * rng.standard_normal(n)).clip(0.56, 1.7), rng.normal(48, 15, n).clip(18, 78), rng
    )


def children(n: int, seed: int | np.random.Generator = 0) -> pd.DataFrame:
    """Return the same for children, around 18.5 kg and 4.3 years."""
    rng = np.random.default_rng(seed)
    age = (4.3 * np.exp(0.7 * rng.standard_normal(n))).clip(0.5, 17)
    return _patients((7 + 2.4 * age + 0.05 * age**2) * np.exp(0.12 * rng.standard_normal(n)), age, rng)


def _patients(weight: np.ndarray, age: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    group_o, major = rng.integers(2, size=(2, len(age)))
    return pd.DataFrame({"WT": weight.round(1), "AGE": age.round(1), "BGO": group_o, "MAJOR": major})


def whole_vials(amount: ArrayLike) -> np.ndarray:
    return np.maximum(np.round(np.asarray(amount) / VIAL), 1) * VIAL


def single_dose(n: int = 500, seed: int | np.random.Generator = 0) -> Dataset:
    """Return the paper's cohort: adults who each get one bolus of 25 to 50 IU/kg. `measure` gives them levels."""
    rng = np.random.default_rng(seed)
    people = adults(n, rng)
    doses = people.assign(ID=np.arange(1, n + 1), TIME=0, AMT=whole_vials(rng.uniform(25, 50, n) * people.WT))
    return read(doses, name="virtual cohort", columns={"DV": None}, units=hazendonk().units)


def measure(cohort: Dataset, times: ArrayLike, noise: float = NOISE, seed: int | np.random.Generator = 0) -> Dataset:
    """Return the cohort sampled at `times`: the typical level plus normal noise, clipped at zero."""
    sampled = cohort.at(times)
    truth = hazendonk().bind(sampled).concentrations()
    return sampled.with_levels(np.maximum(np.random.default_rng(seed).normal(truth, noise), 0))
