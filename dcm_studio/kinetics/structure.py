"""Compartment structures: their parameters, compartments and equations."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dcm_studio.data import Units
from dcm_studio.errors import DCMError, require_known

Solver = Literal["exact", "ode"]
Parameters = Mapping[str, Tensor]

MAX_TRANSITS = 20
OPTIONS = ("oral", "lag", "zero", "transit", "mm")
_DISPOSITION = ("CL", "V1", "Q", "V2", "Q3", "V3")
_MODIFIER = re.compile(r"(ALAG|F|D|R)([1-9]\d?)")
_DIMENSIONS = {
    **dict.fromkeys(("CL", "Q", "Q3"), "clearance"),
    **dict.fromkeys(("V1", "V2", "V3"), "volume"),
    **dict.fromkeys(("MTT", "ALAG", "D"), "time"),
    **dict.fromkeys(("VMAX", "R"), "rate"),
    **dict.fromkeys(("KM", "BASE"), "concentration"),
    "KA": "rate_constant",
}


@dataclass(frozen=True, kw_only=True)
class Kinetics(ABC):
    """What the solvers need of a model, built in or a user's own."""

    extra: tuple[str, ...] = ()
    """Dose modifiers (ALAG1, F1, D1, R1, ...) and BASE, added to the model by naming them."""

    @property
    @abstractmethod
    def core(self) -> tuple[str, ...]:
        """The parameters without the extra ones."""

    @property
    @abstractmethod
    def dose_compartments(self) -> tuple[str, ...]:
        """Names of the compartments, in the order of their CMT numbers."""

    @abstractmethod
    def concentration(self, amounts: Tensor, p: Parameters) -> Tensor:
        """Amount over volume [...], from amounts [..., state]."""

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.core, *self.extra)))

    @property
    def optional(self) -> tuple[str, ...]:
        """The names that `extra` may hold."""
        numbers = range(1, len(self.dose_compartments) + 1)
        return (*(f"{kind}{number}" for number in numbers for kind in ("ALAG", "F", "D", "R")), "BASE")

    def naming(self, names: Iterable[str]) -> Self:
        """This model with each named dose modifier or baseline added. Other unknown names are refused."""
        new = [name for name in names if name not in self.parameters]
        return replace(self, extra=(*self.extra, *dict.fromkeys(new))) if new else self

    def dimension(self, parameter: str) -> str | None:
        modifier = _MODIFIER.fullmatch(parameter)
        return _DIMENSIONS.get(modifier[1] if modifier else parameter)

    def unit(self, parameter: str, units: Units) -> str:
        dimension = self.dimension(parameter)
        return units.label(dimension) if dimension else ""  # type: ignore[arg-type]

    def half_lives(self, parameters: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(index=parameters.index)

    def __post_init__(self) -> None:
        object.__setattr__(self, "extra", tuple(self.extra))
        require_known("parameter", self.extra, dict.fromkeys((*self.core, *self.optional)))


@dataclass(frozen=True)
class Structure(Kinetics):
    """A built-in model: `1cmt`, `2cmt` or `3cmt`, then any of `-oral`, `-lag`, `-zero`, `-transit`, `-mm`."""

    name: str
    transits: int = 3
    solver: Solver = "exact"

    def __post_init__(self) -> None:
        size, *options = str(self.name).strip().lower().split("-")
        if size not in ("1cmt", "2cmt", "3cmt") or not set(options) <= set(OPTIONS):
            raise DCMError(
                f"Unknown structure {self.name}. Start with 1cmt, 2cmt or 3cmt, then add any of "
                f"{', '.join(f'-{option}' for option in OPTIONS)}, as in 2cmt-oral-lag."
            )
        if "transit" in options and "oral" not in options:
            raise DCMError(f"Transit compartments lead to a depot, so add -oral: {size}-oral-transit.")
        if self.transits not in range(1, MAX_TRANSITS + 1):
            raise DCMError(f"The number of transit compartments is {self.transits}. Give 1 to {MAX_TRANSITS}.")
        require_known("solver", [self.solver], ("exact", "ode"))
        object.__setattr__(self, "name", "-".join([size, *(option for option in OPTIONS if option in options)]))
        super().__post_init__()

    def has(self, option: str) -> bool:
        return option in self.name.split("-")

    @cached_property
    def compartments(self) -> int:
        return int(self.name[0])

    @cached_property
    def oral(self) -> bool:
        return self.has("oral")

    @cached_property
    def linear(self) -> bool:
        return not self.has("mm")

    @property
    def central(self) -> int:
        """The CMT number of the central compartment."""
        return 1 + self.oral

    @cached_property
    def chain(self) -> int:
        """How many states come before the central one."""
        return self.transits * self.has("transit") + self.oral

    @cached_property
    def disposition(self) -> tuple[str, ...]:
        return _DISPOSITION[: 2 * self.compartments]

    @cached_property
    def core(self) -> tuple[str, ...]:
        elimination = ("CL",) if self.linear else ("VMAX", "KM")
        absorption = {"oral": "KA", "transit": "MTT", "lag": "ALAG1", "zero": "D1"}
        return (*elimination, *self.disposition[1:], *(name for option, name in absorption.items() if self.has(option)))

    @cached_property
    def dose_compartments(self) -> tuple[str, ...]:
        return ("depot",) * self.oral + ("central", "peripheral", "deep")[: self.compartments]

    @cached_property
    def states(self) -> tuple[str, ...]:
        return (*(f"transit{i + 1}" for i in range(self.chain - self.oral)), *self.dose_compartments)

    @property
    def entries(self) -> tuple[int, ...]:
        """The state that each CMT number's doses enter: an oral dose enters the first transit compartment."""
        return (0,) * self.oral + tuple(range(self.chain, len(self.states)))

    def concentration(self, amounts: Tensor, p: Parameters) -> Tensor:
        return amounts[..., self.chain] / p["V1"]

    def _flows(self) -> list[tuple[int, int | None, str | int, str | int]]:
        """First-order flows as (from, to, numerator, denominator); a flow to None leaves the body."""
        central = self.chain
        flows: list[tuple[int, int | None, str | int, str | int]] = []
        flows += [(i, i + 1, self.transits, "MTT") for i in range(central - 1)]
        flows += [(central - 1, central, "KA", 1)] * self.oral + [(central, None, "CL", "V1")] * self.linear
        for i in range(1, self.compartments):
            clearance, volume = self.disposition[2 * i : 2 * i + 2]
            flows += [(central, central + i, clearance, "V1"), (central + i, central, clearance, volume)]
        return flows

    def rate_matrix(self, p: Parameters) -> Tensor:
        """K [..., state, state] of the first-order flows, d amounts / dt = K amounts."""
        matrix = p["V1"].new_zeros(*p["V1"].shape, len(self.states), len(self.states))
        for source, target, *ratio in self._flows():
            above, below = (p[term] if isinstance(term, str) else term for term in ratio)
            matrix[..., source, source] -= above / below
            if target is not None:
                matrix[..., target, source] += above / below
        return matrix

    def equations(self) -> list[tuple[str, str]]:
        """Each state with its rate of change. C is the concentration without any baseline."""
        terms = [""] * len(self.states)
        for source, target, above, below in self._flows():
            flow = f"{above}{'' if below == 1 else f'/{below}'} * {self.states[source]}"
            terms[source] += f" - {flow}"
            if target is not None:
                terms[target] += f" + {flow}"
        terms[self.chain] += "" if self.linear else " - VMAX * C / (KM + C)"
        return [(state, text.strip().removeprefix("+ ")) for state, text in zip(self.states, terms, strict=True)]

    def half_lives(self, parameters: pd.DataFrame) -> pd.DataFrame:
        """The half-life of each phase of disposition, shortest first. A saturable model has none."""
        if not self.linear:
            return super().half_lives(parameters)
        matrix = self.rate_matrix({name: torch.tensor(parameters[name].to_numpy(float)) for name in self.core})
        rates = -np.sort(np.linalg.eigvals(matrix[..., self.chain :, self.chain :].numpy()).real)
        phases = [""] if self.compartments == 1 else [" α", " β", " γ"][: self.compartments]
        return pd.DataFrame(np.log(2) / rates, parameters.index, [f"t½{phase}" for phase in phases])
