"""Which random effects and residual error a training starts with."""

import math

import numpy as np

from dcm_studio.errors import DCMError
from dcm_studio.fitting.conditional import Subjects
from dcm_studio.fitting.result import Fit
from dcm_studio.model import Design, ResidualError

ALWAYS = ("CL", "VMAX", "V1", "KA")
FIRST_OMEGA = 0.35


def random_effects(design: Design) -> tuple[str, ...]:
    """Unless the user chose: clearance, central volume and KA, and the rest where patients have levels to spare."""
    model, data = design.model, design.data
    if model.random is not None:
        return tuple(name for name in model.estimated if name in model.random)
    if model.is_paper or len(data) < 3:
        return ()
    levels = len(data.observations) / data.observations.SUBJECT.nunique()
    main = [name for name in ALWAYS if name in model.estimated] or list(model.estimated)
    wanted = model.estimated if levels > len(model.estimated) and model.preset == "default" else main
    # With as many random effects as levels, a patient's own values and residual error cannot be told apart.
    chosen = wanted[: math.ceil(levels) - 1]
    return tuple(name for name in model.estimated if name in chosen)


def starting_population(design: Design, typical: np.ndarray, start: Fit | None) -> tuple[tuple[str, ...], Subjects]:
    """The error starts as wide as the typical patient's misses, so that the first steps are cautious."""
    random = random_effects(design)
    omega = np.eye(len(random)) * FIRST_OMEGA**2
    if start:
        kept = [random.index(name) for name in start.random]
        omega = np.eye(len(random)) * 1e-4
        omega[np.ix_(kept, kept)] = start.omega.to_numpy()
        subjects = Subjects(design, random, omega, start.error)
        subjects.settle(typical)
        return random, subjects
    index, y = (tensor.numpy() for tensor in design.observed)
    f = design.schedule.require_finite(design.levels(typical))[index]
    miss = float(np.clip(np.median(np.abs(y - f) / np.maximum(f + np.abs(y), 1e-300)) * 2, 0.1, 0.5))
    kind = design.model.error or ("additive" if design.model.is_paper and not random else "combined")
    sizes = {"additive": miss * (np.std(y) or y[0]) if kind == "additive" else miss * np.quantile(y[y > 0], 0.1)}
    error = ResidualError(kind=kind)  # type: ignore[arg-type]
    error = error.model_copy(update={part: float(sizes.get(part, miss)) for part in error.parts})
    subjects = Subjects(design, random, omega, error)
    if not len(subjects.likelihood):
        raise DCMError("Every sample was taken before the first dose, so there is nothing to fit.")
    return random, subjects
