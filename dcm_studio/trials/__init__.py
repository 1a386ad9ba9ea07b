"""Virtual cohorts and the paper's experiment."""

from dcm_studio.trials.cohort import adults, children, measure, single_dose
from dcm_studio.trials.experiment import HEADS, Experiment, table1
from dcm_studio.trials.perioperative import surgery
from dcm_studio.trials.reference import DESIGNS, PUBLISHED

__all__ = [
    "DESIGNS",
    "HEADS",
    "PUBLISHED",
    "Experiment",
    "adults",
    "children",
    "measure",
    "single_dose",
    "surgery",
    "table1",
]
