"""A study: the data, the model as it was set up, the training runs and the scenarios."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dcm_studio.data import Dataset
    from dcm_studio.dosing import Scenario
    from dcm_studio.fitting import Fit
    from dcm_studio.model import DCM


@dataclass(frozen=True, eq=False)
class Run:
    """One training run, with the data it was trained on and the patients that were kept from it."""

    name: str
    fit: Fit
    data: Dataset
    held_out: tuple[str, ...] = ()
    scores: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Study:
    """Everything that a user has done with a data set."""

    data: Dataset | None = None
    model: DCM | None = None
    runs: tuple[Run, ...] = ()
    current: int | None = None
    scenarios: tuple[Scenario, ...] = ()
