"""Figures 1 and 2 of Janssen et al. 2022, drawn from the tables of `trials.table1`."""

import os
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING

import holoviews as hv
import pandas as pd
from bokeh.embed import file_html
from bokeh.layouts import column
from bokeh.models import Div

from dcm_studio.analysis import Band
from dcm_studio.archive import write_atomic
from dcm_studio.plots import theme

if TYPE_CHECKING:
    from dcm_studio.trials import Experiment

# preset: label, colour and marker
_LOOKS = {
    "paper-standard": ("Standard", theme.ORANGE, "circle"),
    "paper": ("With ζ0", theme.BLUE, "diamond"),
    "default": ("Default", theme.PURPLE, "square"),
    "allometric": ("Allometric", theme.GOLD, "triangle"),
}


def figure1(residuals: pd.DataFrame) -> hv.Layout:
    """Bias and spread on the test patients: the mean ± SD of truth less prediction, over time."""

    def panel(rows: pd.DataFrame) -> list:
        layers = [hv.HLine(0).opts(color=theme.GUIDE, line_dash="dotted", line_width=1)]
        for preset, own in rows.groupby("preset", sort=False):
            spread = hv.Spread(own, "TIME", ["mean", "sd"]).opts(
                fill_color=_LOOKS[preset][1], fill_alpha=0.2, line_alpha=0
            )
            layers += [spread, *_marked_curve(own, "mean", preset)]
        return layers

    return _grid(residuals, panel, "Truth − prediction (IU/mL)")


def figure2(example: pd.DataFrame) -> hv.Layout:
    """One test patient: each recipe's prediction, the band that counts as accurate, and the levels of the design."""

    def panel(rows: pd.DataFrame) -> list:
        patient = rows.drop_duplicates("TIME").assign(width=lambda table: Band().width(table.truth))
        band = hv.Spread(patient, "TIME", ["truth", "width"], label="Accurate")
        layers = [band.opts(fill_color=theme.TARGET, fill_alpha=0.25, line_alpha=0, show_legend=True)]
        for preset, own in rows.groupby("preset", sort=False):
            layers += _marked_curve(own, "PRED", preset)
        levels = hv.Scatter(patient.dropna(subset="DV"), "TIME", "DV", label="Measured")
        return [*layers, levels.opts(color=theme.RED, marker="star", size=13)]

    return _grid(example, panel, "Factor VIII (IU/mL)")


def write_page(experiment: "Experiment", path: str | os.PathLike[str]) -> None:
    """Write the table and both figures as one HTML file that opens with no network."""
    title = "The simulation experiment of Janssen et al. 2022, repeated"
    parts = [Div(text=f"<h1>{title}</h1><h2>Table 1</h2><pre>{escape(str(experiment))}</pre>")]
    figures = {
        "<h2>Figure 1</h2>Mean ± SD of the error in the test patients, first replicate.": figure1(experiment.residuals),
        "<h2>Figure 2</h2>Predictions for one test patient, first replicate.": figure2(experiment.example),
    }
    for caption, figure in figures.items():
        parts += [Div(text=caption), hv.render(figure.opts(toolbar=None), backend="bokeh")]
    page = column(parts, width=1000, margin=(0, 32, 32, 32))
    write_atomic(path, file_html(page, "inline", title, theme=theme.bokeh_theme()).encode())


def _marked_curve(rows: pd.DataFrame, value: str, preset: str) -> list:
    label, color, marker = _LOOKS[preset]
    return [
        hv.Curve(rows, "TIME", value, label=label).opts(color=color, line_width=1.5),
        hv.Scatter(rows[::4], "TIME", value, label=label).opts(color=color, marker=marker, size=7),
    ]


def _grid(table: pd.DataFrame, panel: Callable[[pd.DataFrame], list], ylabel: str) -> hv.Layout:
    """A row for each design, with the largest training set on the left and the smallest on the right."""
    ends = table[table.n.isin([table.n.max(), table.n.min()])]
    plots = [
        theme.styled(
            hv.Overlay(panel(rows)),
            title=f"{design.capitalize()} sampling, {n} patients",
            xlabel="Time (h)",
            ylabel=ylabel,
            xlim=(-1, 50),
        )
        for design, of_design in ends.groupby("design", sort=False)
        for n, rows in reversed(list(of_design.groupby("n")))
    ]
    return theme.panels(plots, columns=ends.n.nunique())
