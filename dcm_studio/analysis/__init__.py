"""The evidence for a fit, as tables: scores, residuals, predictive checks, validation, explanation and selection."""

from dcm_studio.analysis.scores import SCORES, Band, evaluate, predictions, scores

__all__ = ["SCORES", "Band", "evaluate", "predictions", "scores"]
