"""Models that users write as differential equations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar

import torch
from torch import Tensor

from dcm_studio.errors import DCMError, require_known
from dcm_studio.kinetics.structure import Kinetics, Parameters


@dataclass(frozen=True)
class ODEModel(Kinetics):
    """A model of your own, solved by torchdiffeq.

    `rhs(a, p)` returns each state's rate of change by name, and `output(a, p)` the measured amount over volume.
    `a` and `p` hold the amounts and parameters as attributes; they are tensors, so use torch's functions on them.
    `initial(p)` returns the amounts that are not zero before any dose. CMT numbers follow the order of `states`.
    """

    name: str
    states: tuple[str, ...]
    zeta0: Mapping[str, float] = field(hash=False)
    rhs: Callable[[Any, Any], Mapping[str, Tensor]]
    output: Callable[[Any, Any], Tensor]
    initial: Callable[[Any], Mapping[str, Tensor]] | None = None

    linear: ClassVar[bool] = False
    solver: ClassVar[str] = "ode"

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", tuple(self.states))
        super().__post_init__()
        p = {name: torch.full((2,), float(value), dtype=torch.float64) for name, value in self.zeta0.items()}
        try:
            amounts = self.initial_amounts(p) + 1
            self.derivatives(amounts, p), self.concentration(amounts, p)
        except DCMError:
            raise
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise DCMError(
                f"The model {self.name} fails at its ζ0: {error}. Its states are {', '.join(self.states)} and its "
                f"parameters {', '.join(self.zeta0)}; both arrive as torch tensors, one value a patient."
            ) from error

    @property
    def core(self) -> tuple[str, ...]:
        return tuple(self.zeta0)

    @property
    def dose_compartments(self) -> tuple[str, ...]:
        return self.states

    @property
    def entries(self) -> tuple[int, ...]:
        return tuple(range(len(self.states)))

    @property
    def compartments(self) -> int:
        return len(self.states)

    @property
    def oral(self) -> bool:
        return self.states[0] == "depot"

    @property
    def central(self) -> int:
        return self.states.index("central") + 1 if "central" in self.states else 1

    def has(self, option: str) -> bool:
        return False

    def equations(self) -> list[tuple[str, str]]:
        return [(state, f"as written in the model {self.name}") for state in self.states]

    def derivatives(self, amounts: Tensor, p: Parameters) -> Tensor:
        rates = self.rhs(self._named(amounts), SimpleNamespace(**p))
        if missing := [state for state in self.states if state not in rates]:
            raise DCMError(f"The model {self.name} returns no rate of change for {', '.join(missing)}.")
        return self._stacked(rates, amounts[..., 0])

    def concentration(self, amounts: Tensor, p: Parameters) -> Tensor:
        return self.output(self._named(amounts), SimpleNamespace(**p))

    def initial_amounts(self, p: Parameters) -> Tensor:
        return self._stacked(self.initial(SimpleNamespace(**p)) if self.initial else {}, p[self.core[0]])

    def _named(self, amounts: Tensor) -> SimpleNamespace:
        return SimpleNamespace(**dict(zip(self.states, amounts.unbind(-1), strict=True)))

    def _stacked(self, values: Mapping[str, Tensor], like: Tensor) -> Tensor:
        require_known("state", values, self.states)
        columns = [torch.as_tensor(values.get(state, 0.0), dtype=like.dtype) for state in self.states]
        return torch.stack([column.expand_as(like) for column in columns], -1)
