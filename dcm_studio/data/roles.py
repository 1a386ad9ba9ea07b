"""Which column plays which role."""

from collections.abc import Iterable


def weight_column(names: Iterable[str]) -> str | None:
    return next((name for name in names if name.upper() in ("WT", "WEIGHT", "WGT", "BW")), None)
