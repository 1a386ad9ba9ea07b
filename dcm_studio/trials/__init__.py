"""Virtual cohorts and the paper's experiment."""

from dcm_studio.trials.cohort import adults, children, measure, single_dose
from dcm_studio.trials.surgery import surgery

__all__ = ["adults", "children", "measure", "single_dose", "surgery"]
