"""Tables to HoloViews objects, in one theme."""

from dcm_studio.plots import theme
from dcm_studio.plots.comparison import overlaid_profiles, selection, validation_scores
from dcm_studio.plots.diagnostics import (
    RESIDUALS,
    observed_vs_predicted,
    random_effects,
    residual_boxes,
    residual_scatter,
)
from dcm_studio.plots.explanation import covariate_effects, forest, shap_summary, shap_waterfall
from dcm_studio.plots.individuals import concentrations, profiles
from dcm_studio.plots.vpc import predictive_check

__all__ = [
    "RESIDUALS",
    "concentrations",
    "covariate_effects",
    "forest",
    "observed_vs_predicted",
    "overlaid_profiles",
    "predictive_check",
    "profiles",
    "random_effects",
    "residual_boxes",
    "residual_scatter",
    "selection",
    "shap_summary",
    "shap_waterfall",
    "theme",
    "validation_scores",
]
