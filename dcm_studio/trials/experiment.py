"""The simulation experiment of Janssen et al. 2022: how well each recipe learns from few patients and few levels."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dcm_studio.analysis import Band
from dcm_studio.analysis.batch import Progress, run_batch
from dcm_studio.errors import DCMError, require_known
from dcm_studio.fitting import fit, hazendonk
from dcm_studio.model import DCM, PRESETS
from dcm_studio.trials.cohort import measure, single_dose
from dcm_studio.trials.reference import DESIGNS, PUBLISHED, SIZES

PATIENTS = 500
GRID = np.r_[0.5, 1:49]
ZETA0 = {"CL": 150, "V1": 2500, "Q": 150, "V2": 2000}
HEADS = ("paper-standard", "paper")
_CELL = ["design", "n", "preset"]


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """Accuracy in % of every fit, and for Figures 1 and 2 the curves of the first replicate.

    `scores`: design, n, preset, replicate, train, test.
    `residuals`: design, n, preset, TIME, and the mean and sd of truth less prediction over the test patients.
    `example`: design, n, preset, TIME, truth, PRED and DV (where the design samples) of one test patient.
    """

    scores: pd.DataFrame
    residuals: pd.DataFrame
    example: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """Mean and SD over the replicates, beside the published means."""
        summary = self.scores.groupby(_CELL, sort=False)[["train", "test"]].agg(["mean", "std"])
        summary.columns = ["train", "train_sd", "test", "test_sd"]
        return summary.reset_index().merge(PUBLISHED, how="left", on=_CELL)

    def __repr__(self) -> str:
        blocks = ["Accuracy in %: mean ± SD of the replicates (published mean). The cohort is simulated."]
        blocks += [f"Preset {preset}\n{_block(rows)}" for preset, rows in self.table.groupby("preset", sort=False)]
        return "\n\n".join(blocks)


def _block(rows: pd.DataFrame) -> str:
    times = rows.design.map(DESIGNS)
    shown = pd.DataFrame({"samples at (h)": [", ".join(map(str, each)) for each in times], "n": rows.n.to_numpy()})
    for part in ("train", "test"):
        shown[part] = [_cell(*values) for values in rows[[part, f"{part}_sd", f"published_{part}"]].to_numpy()]
    kinds = np.where(times.map(len) > 1, "two or more samples", "one sample")
    means = rows.groupby(kinds, sort=False)[["test", "published_test"]].mean()
    said = [f"{_cell(mean, np.nan, published).strip()} with {kind}" for kind, mean, published in means.itertuples()]
    table = shown.to_string(index=False, col_space={"n": 5, "train": 20, "test": 20})
    return f"{table}\nMean test accuracy: {', '.join(said)}."


def _cell(mean: float, sd: float, published: float) -> str:
    return (
        f"{mean:5.1f}"
        + ("" if np.isnan(sd) else f" ± {sd:4.1f}")
        + ("" if np.isnan(published) else f" ({published:.1f})")
    )


def table1(
    presets: Iterable[str] = HEADS,
    *,
    designs: Iterable[str] = tuple(DESIGNS),
    sizes: Iterable[int] = SIZES,
    replicates: int = 5,
    seed: int = 0,
    jobs: int = -1,
    progress: Progress = True,
) -> Experiment:
    """Train each preset on each design and size. A replicate draws a new cohort, noise and start, which all share."""
    presets, designs, sizes = list(presets), list(designs), list(sizes)
    require_known("preset", presets, PRESETS)
    require_known("design", designs, DESIGNS)
    if not (presets and designs and sizes and replicates > 0 and all(1 < n < PATIENTS for n in sizes)):
        raise DCMError(f"Give a preset, a design, a replicate or more, and training sizes from 2 to {PATIENTS - 1}.")
    tasks = [
        (design, n, preset, seed + r)
        for r in range(replicates)
        for design in designs
        for n in sizes
        for preset in presets
    ]
    scores, residuals, examples = zip(*run_batch(_trial, tasks, jobs=jobs, progress=progress), strict=True)
    first = len(tasks) // replicates
    return Experiment(
        pd.DataFrame(scores), *(pd.concat(part[:first], ignore_index=True) for part in (residuals, examples))
    )


def _trial(design: str, n: int, preset: str, seed: int) -> tuple[dict, pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    cohort = single_dose(PATIENTS, rng)
    measured = measure(cohort, DESIGNS[design], seed=rng)
    model = DCM("2cmt", ["WT", "AGE", "BGO", "MAJOR"], ZETA0, preset=preset)
    trained = fit(model, measured.select(cohort.ids[:n]), seed=seed, progress=False)
    hourly = cohort.at(GRID)
    truth, predicted = (each.bind(hourly).concentrations().reshape(PATIENTS, -1) for each in (hazendonk(), trained))
    accurate, misses = 100 * Band().contains(truth, predicted), (truth - predicted)[n:]
    cell = {"design": design, "n": n, "preset": preset}
    levels = measured[cohort.ids[-1]].observations.set_index("TIME").DV.reindex(GRID).to_numpy()
    return (
        {**cell, "replicate": seed, "train": accurate[:n].mean(), "test": accurate[n:].mean()},
        pd.DataFrame({**cell, "TIME": GRID, "mean": misses.mean(0), "sd": misses.std(0)}),
        pd.DataFrame({**cell, "TIME": GRID, "truth": truth[-1], "PRED": predicted[-1], "DV": levels}),
    )
