"""A patient, a regimen and a target as plain values, to pin, save and compare under any fit."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from dcm_studio.data import SAMPLES, Dataset, Dose, Regimen, patient
from dcm_studio.dosing.clock import day_length, each_dose, round_step, tidy, time_step
from dcm_studio.dosing.forecasts import Forecast, forecast
from dcm_studio.dosing.record import levels_of
from dcm_studio.dosing.simulation import Simulation
from dcm_studio.dosing.target import Checked, Target

if TYPE_CHECKING:
    from dcm_studio.fitting import Fit


class Level(Checked):
    """A measurement. Censored (1), the truth lies below the value and above any `limit`; with -1, the reverse."""

    time: float
    value: float
    censored: Literal[-1, 0, 1] = 0
    limit: float | None = None

    @classmethod
    def each_of(cls, table: pd.DataFrame) -> list[Level]:
        """The rows of a table of TIME, DV, CENS and LIMIT."""
        rows = zip(table.TIME, table.DV, table.CENS, table.LIMIT, strict=True)
        return [cls(time=t, value=dv, censored=c, limit=None if math.isnan(k) else k) for t, dv, c, k in rows]


class Scenario(Checked):
    """All that the timeline shows. The patient's ID is kept in `patient` alone."""

    name: str = "Plan"
    patient: str | None = None
    covariates: tuple[dict[str, float | str], ...] = ()
    """Rows with a TIME, each of which holds from then on. Whatever a fit needs beyond them is the median patient's."""
    weight: str | None = None
    regimen: Regimen = Regimen()
    levels: tuple[Level, ...] = ()
    now: float = 0.0
    until: float = 168.0
    target: Target = Target()
    step: float = Field(default=1.0, gt=0)
    vial: float | None = Field(default=None, gt=0)

    @classmethod
    def of(cls, fit: Fit, subject: Dataset | Forecast, **fields: Any) -> Scenario:
        """A patient's record, with their last dosing carried on as a plan unless a `regimen` is given."""
        known = subject if isinstance(subject, Forecast) else forecast(fit, subject, draws=2)
        data = subject.data if isinstance(subject, Forecast) else subject
        recorded = Regimen(dose for dose in data.regimen if dose.amount > 0)
        first = min([known.now, *(dose.time for dose in recorded)])
        step = time_step(known.now + known.horizon - first, fit.units)
        until = fields.get("until") or tidy(step * math.ceil(max(known.now + known.horizon, recorded.end) / step))
        table = known.covariates
        changes = table.astype(object).where(table.ne(table.shift()) | (table.columns == "TIME"))
        values: dict[str, Any] = {
            "patient": data.ids[0],
            "covariates": [_without_blanks(row) for row in changes.to_dict("records")],
            "weight": known.weight,
            "regimen": recorded + _carried_on(recorded, known.now, until, step, day_length(fit.units)),
            "levels": Level.each_of(levels_of(data)),
            "now": known.now,
            "until": until,
            "step": step,
        }
        return cls(**values | _example(data, known.now) | fields)

    @classmethod
    def typical(cls, fit: Fit, data: Dataset | None = None, **fields: Any) -> Scenario:
        """The median patient, with no levels, on the doses of the subject of `data` who is most like them."""
        weight = data.weight if data else None
        covariates = {**({weight: data.baseline[weight].median()} if data and weight else {}), **fit.reference}
        median = patient(_without_blanks(covariates), units=fit.units)
        known = forecast(fit, median.replace(weight=weight or median.weight, name=data.name if data else ""), draws=2)
        regimen = _usual_regimen(known, data)
        now = min(regimen[0].time, 0) if len(regimen) else 0
        until = max([known.horizon, *(dose.time + dose.duration + (dose.addl + 1) * dose.ii for dose in regimen)])
        values = {"name": "Median patient", "patient": None, "regimen": regimen, "now": now, "until": until}
        return cls.of(fit, known, **values | fields)

    def covariate_table(self, fit: Fit) -> pd.DataFrame:
        """TIME and every covariate that the fit uses, one row for each change."""
        table = (
            pd.DataFrame(list(self.covariates) or [{"TIME": 0.0}]).sort_values("TIME", kind="stable").ffill().bfill()
        )
        return table.assign(**{name: fit.reference[name] for name in fit.covariates if name not in table})

    def forecast(self, fit: Fit) -> Forecast:
        levels = pd.DataFrame([dict(level).values() for level in self.levels], columns=["TIME", "DV", "CENS", "LIMIT"])
        subject = patient(self.covariate_table(fit), self.regimen, levels.astype(float), units=fit.units)
        return forecast(fit, subject.replace(weight=self.weight or subject.weight), now=self.now)

    def simulate(self, fit: Fit) -> Simulation:
        return self.given_to(self.forecast(fit))

    def given_to(self, known: Forecast) -> Simulation:
        """This regimen and target with a forecast that is already at hand."""
        return Simulation(known, self.regimen, self.target, self.now, self.until, known.levels)

    def weight_at(self, time: float) -> float | None:
        """The body weight in force at a time, if one is known."""
        rows = [row for row in self.covariates if self.weight in row]
        earlier = [row for row in rows if float(row["TIME"]) <= time]
        return float((earlier or rows[:1])[-1][str(self.weight)]) if rows else None


def compare_scenarios(fit: Fit, scenarios: Iterable[Scenario]) -> pd.DataFrame:
    """One row of read-outs for each scenario, headed for reading. No patient is named."""
    units = fit.units
    columns = {
        "probability": ("Chance", "%"),
        "time_in": ("In target", "%"),
        "time_below": ("Below", "%"),
        "time_above": ("Above", "%"),
        "trough": ("Trough", units.label("concentration")),
        "peak": ("Peak", units.label("concentration")),
        "auc_day": ("AUC/24 h", units.label("auc")),
        "total": ("Drug", units.label("amount")),
    }
    heads = [f"{name} ({unit})" if unit else name for name, unit in columns.values()]
    rows = []
    for scenario in scenarios:
        simulation = scenario.simulate(fit)
        values = simulation.readouts().estimate.reindex(list(columns))
        shown = [
            round(100 * value, 1) if unit == "%" else value
            for value, (_, unit) in zip(values, columns.values(), strict=True)
        ]
        span = f"{simulation.window.start:g} to {scenario.until:g} {units.label('time')}".strip()
        rows.append([scenario.name, *shown, f"{scenario.target}; {span}"])
    return pd.DataFrame(rows, columns=["Scenario", *heads, "Target; time judged"])


def _example(data: Dataset, now: float) -> dict[str, Any]:
    """A sample study brings a target and a vial size to try."""
    if not (sample := SAMPLES.get(data.name)):
        return {}
    target = Target(**sample.target)
    if target.start is not None and target.start <= now:
        target = target.replace(start=None)
    return {"target": target, "vial": sample.dose.get("vial")}


def _without_blanks(values: dict[Any, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if not pd.isna(value)}


def _carried_on(regimen: Regimen, now: float, until: float, step: float, day: float) -> Regimen:
    """The last dose again at the last interval, or the last infusion continued: something to start dragging from."""
    starts, _, _ = each_dose(regimen)
    if not len(regimen) or starts.max() >= now or regimen.end > now:
        return Regimen()
    last = max(reversed(regimen.doses), key=lambda dose: dose.time + dose.addl * dose.ii + dose.duration)
    last = last.replace(ss=0, given="duration" if last.given == "rate" else last.given)
    gaps = np.diff(np.unique(starts))[-5:]
    begin = tidy(step * math.ceil(now / step))
    if last.duration and len(gaps) and last.duration > min(0.8 * np.median(gaps), day / 2):
        span = min(until - now, max(last.duration, (until - now) / 2))
        return Regimen([last.replace(time=now, amount=tidy(last.rate * span), duration=tidy(span), ii=0, addl=0)])
    every = last.ii or (np.median(gaps) if len(gaps) else min(day, round_step((until - now) / 4)))
    grain = day / 4 if every > day / 4 else step
    every = last.ii or tidy(grain * max(round(every / grain), math.ceil(last.duration / grain), 1))
    begin = max(begin, tidy(step * round((starts.max() + every) / step)))
    count = min(math.ceil((until - begin) / every - 1e-9), 60)
    return Regimen([last.replace(time=begin, ii=every, addl=count - 1)] if count > 0 else [])


def _usual_regimen(median: Forecast, data: Dataset | None) -> Regimen:
    """Doses in round figures and at round times, so that they are no one patient's."""
    if data is not None and (sample := SAMPLES.get(data.name)):
        dose = {"every": 0, "count": 1, "duration": 0} | sample.dose
        return Regimen(
            [Dose(amount=dose["amount"], duration=dose["duration"], ii=dose["every"], addl=dose["count"] - 1)]
        )
    dosed = [] if data is None else list(data.doses.ID[data.doses.AMT > 0].unique())
    if data is None or not dosed:
        one = median.concentrations(Regimen([Dose(amount=1)]), np.linspace(0, median.horizon, 200), median.mode[None])
        return Regimen([Dose(amount=round_step(1 / (np.ptp(one) or 1)))])
    sizes = data.baseline.loc[dosed, data.weight] if data.weight else data.doses.groupby("ID").AMT.max()[dosed]
    subject = (sizes - sizes.median()).abs().fillna(np.inf).idxmin()
    step, day = time_step(median.horizon, data.units), day_length(data.units)
    doses = [dose for dose in data[subject].regimen if dose.amount > 0]
    offset = doses[0].time if doses and abs(doses[0].time) > day else 0

    def rounded(dose: Dose) -> Dose:
        time = tidy(step * math.floor((dose.time - offset) / step + 1e-9))
        end = tidy(step * math.floor((dose.time + dose.duration - offset) / step + 1e-9))
        duration = tidy(end - time) if dose.duration > 4 * step else dose.duration
        repeats = min(dose.addl, math.ceil(median.horizon / (dose.ii or 1)) - 1)
        given = "duration" if dose.given == "rate" else dose.given
        return dose.replace(time=time, duration=duration, amount=float(f"{dose.amount:.2g}"), addl=repeats, given=given)

    return Regimen(rounded(dose) for dose in doses if dose.time - offset < median.horizon)
