"""A structure as boxes and arrows, in SVG. Lines and words take the colour of the text around them."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from dcm_studio.plots.theme import BLUE, GREY

if TYPE_CHECKING:
    from dcm_studio.kinetics import ODEModel, Structure

_AXIS, _BOX, _ARROW = 50, 84, 54  # the height at which drug flows in; widths of a box and of an arrow


def diagram(structure: Structure | ODEModel) -> str:
    """Self-contained SVG. It is drawn at its natural size, or smaller where there is less room."""
    from dcm_studio.kinetics import Structure

    shapes, width, height = _built_in(structure) if isinstance(structure, Structure) else _states(structure)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" '
        f'aria-label="Structure {escape(structure.name)}" style="width:{width}px;max-width:100%" '
        f'font-size="12.5" text-anchor="middle" fill="currentColor">{"".join(shapes)}</svg>'
    )


def _built_in(structure: Structure) -> tuple[list[str], int, int]:
    on_dose = [name for name in structure.parameters if name in ("ALAG1", "F1", "D1", "R1")]
    x = max(_ARROW, 7 * len(" ".join(on_dose)) + 12)
    shapes = [_arrow(2, x, _AXIS, "dose"), _label(x / 2, _AXIS + 18, " ".join(on_dose))]
    before = [(f"{structure.transits} × transit", f"{structure.transits}/MTT")] * structure.has("transit")
    for name, rate in before + [("Depot", "KA")] * structure.oral:
        shapes += [_box(x, _AXIS, 38, name), _arrow(x + _BOX, x + _BOX + _ARROW, _AXIS, rate)]
        x += _BOX + _ARROW

    middle, half = x + _BOX / 2, 44 if structure.compartments == 3 else 28
    shapes += [
        _box(x, _AXIS, 2 * half, "Central", "V1 + BASE" if "BASE" in structure.parameters else "V1", colour=BLUE),
        f'<g transform="rotate(90 {middle} {_AXIS})">{_arrow(middle + half, middle + half + 26, _AXIS)}</g>',
        _label(middle, _AXIS + half + 40, "CL" if structure.linear else "VMAX, KM"),
    ]
    x += _BOX
    peripherals = [("Peripheral", "Q", "V2"), ("Deep", "Q3", "V3")][: structure.compartments - 1]
    for i, (name, clearance, volume) in enumerate(peripherals):
        y = _AXIS + 48 * i - 24 * (len(peripherals) - 1)
        shapes += [_arrow(x, x + _ARROW, y - 2, clearance), _arrow(x + _ARROW, x, y + 7)]
        shapes += [_box(x + _ARROW, y, 40, name, volume)]
    width, height = x + (_ARROW + _BOX) * bool(peripherals) + 2, _AXIS + half + 46
    if others := [name for name in structure.extra if name not in (*on_dose, "BASE")]:
        width, height = max(width, 7 * len(" ".join(others)) + 110), height + 18
        shapes += [_label(width / 2, height - 5, f"On other doses: {' '.join(others)}")]
    return shapes, width, height


def _states(model: ODEModel) -> tuple[list[str], int, int]:
    """A user's equations are code, so their flows are unknown: the states are shown with their CMT numbers."""
    step = _BOX + 12
    shapes = [
        _box(
            2 + step * (i % 4), 24 + 52 * (i // 4), 42, state, f"CMT {i + 1}", BLUE if i + 1 == model.central else GREY
        )
        for i, state in enumerate(model.states)
    ]
    return shapes, step * min(len(shapes), 4) - 8, 52 * ((len(shapes) + 3) // 4)


def _label(x: float, y: float, text: str, weight: int = 400) -> str:
    return f'<text x="{x}" y="{y}" font-weight="{weight}">{escape(text)}</text>'


def _box(x: float, y: float, height: float, name: str, below: str = "", colour: str = GREY) -> str:
    frame = (
        f'<rect x="{x}" y="{y - height / 2}" width="{_BOX}" height="{height}" rx="9" '
        f'fill="{colour}" fill-opacity="0.14" stroke="{colour}" stroke-width="1.3"/>'
    )
    return frame + _label(x + _BOX / 2, y + (-3 if below else 4), name, 700) + _label(x + _BOX / 2, y + 13, below)


def _arrow(start: float, end: float, y: float, text: str = "") -> str:
    way = 1 if end > start else -1
    line = f'<path d="M{start + 3 * way} {y}H{end - 8 * way}" stroke="{GREY}" stroke-width="1.4"/>'
    head = f'<path d="M{end - 2 * way} {y}l{-8 * way} -3.5v7z" fill="{GREY}"/>'
    return line + head + _label((start + end) / 2, y - 7, text)
