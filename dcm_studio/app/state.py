"""What the steps of the studio share. It holds no widget, so Python can drive it with no browser."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import param

from dcm_studio.errors import DCMError
from dcm_studio.study import Run, Study

if TYPE_CHECKING:
    from dcm_studio.data import Dataset
    from dcm_studio.fitting import Fit
    from dcm_studio.model import DCM

STEPS = ("Data", "Model", "Train", "Evaluate", "Simulate", "Report")


class StudioState(param.Parameterized):
    """One study. Values are immutable: assign a new one and every view follows."""

    step = param.Selector(objects=list(STEPS))
    data_page = param.Selector(objects=["start", "read", "unread"], doc="What the Data step shows.")
    model_page = param.Selector(objects=["build", "published"], doc="What the Model step shows.")
    data = param.Parameter(doc="The Dataset, or None.")
    model = param.Parameter(doc="The DCM that the next training uses, or None.")
    models = param.Parameter(default=(), doc="The user's own ODE models.")
    settings = param.Dict(default={}, doc="Plain values that views want back when the study is reopened.")
    runs = param.Parameter(default=(), doc="Every finished Run.")
    run = param.Parameter(doc="The current Run, or None.")
    training = param.Boolean(default=False, doc="Whether a training is under way.")
    unfinished = param.Parameter(doc="A Run of the training under way, renewed every few seconds; else None.")
    scenarios = param.Parameter(default=(), doc="The pinned dosing Scenarios.")
    results = param.Dict(default={}, doc="The current run's latest analyses by name, for the report.")
    dark = param.Boolean(default=False)
    message = param.Parameter(doc="(level, text) shown above the step, or None.")

    fit = param.Parameter(doc="The current run's Fit. Assigning one adds it as a run.")
    train = param.Parameter(doc="The patients that the current run learned from, or None.")
    held_out = param.Parameter(doc="The patients that the current run never saw, or None.")

    new_study = param.Event(doc="Fires just before other data replaces this study.")
    start_training = param.Event(doc="Asks the Train view to start.")
    stopped = param.Event(doc="Cancels every worker.")

    def __init__(self, **params: Any) -> None:
        fit = params.pop("fit", None)
        super().__init__(**params)
        self._followed: tuple[Any, ...] = (None, None)
        self._follow_run()
        if fit is not None:
            self.add_run(fit)

    def open_data(self, data: Dataset, model: DCM | None = None) -> None:
        """Start a study of other patients. Fits that were not trained here stay, to be tried on them."""
        if self.data is not None:
            self.param.trigger("new_study")
        runs = tuple(run for run in self.runs if run.data is None)
        run = self.run if self.run in runs else None
        self.param.update(data=data, model=model, runs=runs, run=run, scenarios=(), settings={})
        self.param.update(message=None, model_page="build")

    def to_study(self) -> Study:
        runs = self.runs
        if self.unfinished is not None:
            runs = (*(run for run in runs if run.name != self.unfinished.name), self.unfinished)
        shown = self.unfinished or self.run
        return Study(
            data=self.data,
            model=self.model,
            runs=runs,
            current=runs.index(shown) if shown in runs else None,
            scenarios=self.scenarios,
            settings=self.settings,
            results=self.results,
        )

    def restore(self, study: Study) -> None:
        if self.data is not None:
            self.param.trigger("new_study")
        run = None if study.current is None else study.runs[study.current]
        self.param.update(
            data=study.data,
            model=study.model,
            runs=study.runs,
            run=run,
            scenarios=study.scenarios,
            settings=dict(study.settings),
        )
        self.results = dict(study.results)

    def remember(self, **settings: Any) -> None:
        self.settings = self.settings | settings

    def add_run(self, fit: Fit, name: str | None = None, **fields: Any) -> Run:
        """Add a fit and make it current. With no `data=`, it has seen none of this study's patients."""
        run = Run(name=self.free_name(name), fit=fit, **fields)
        self.param.update(runs=(*self.runs, run), run=run)
        return run

    def replace_run(self, old: Run, **changes: Any) -> Run:
        """Rename a run, or give it scores or a later fit."""
        new = replace(old, **changes)
        runs = tuple(new if run is old else run for run in self.runs)
        self.param.update(runs=runs, run=new if self.run is old else self.run)
        return new

    def delete_run(self, old: Run) -> None:
        runs = tuple(run for run in self.runs if run is not old)
        latest = runs[-1] if runs else None
        self.param.update(runs=runs, run=latest if self.run is old else self.run)

    def free_name(self, name: str | None = None) -> str:
        """A name that no run has yet."""
        taken = {run.name for run in (*self.runs, self.unfinished) if run}
        if name and name not in taken:
            return name
        number = 2 if name else len(self.runs) + 1
        while (candidate := f"{name or 'Run'} {number}") in taken:
            number += 1
        return candidate

    def notify(self, text: str, level: str = "info") -> None:
        """Show plain text above the step. The levels are info, success, warning and error."""
        self.message = (level, text)

    def show_error(self, error: BaseException) -> None:
        if isinstance(error, DCMError):
            self.notify(str(error), "error")
        else:
            logging.getLogger("dcm_studio").error("Unexpected failure", exc_info=error)
            self.notify(f"That did not work ({type(error).__name__}: {error}).", "error")

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turn a failure of the block into a message."""
        try:
            yield
        except Exception as error:
            self.show_error(error)

    def stop(self) -> None:
        """Cancel all background work."""
        self.param.trigger("stopped")

    @param.depends("run", "data", watch=True)
    def _follow_run(self) -> None:
        run = self.run
        now = (run.fit, self.data if run.data is None else run.data) if run else (None, None)
        if all(new is old for new, old in zip(now, self._followed, strict=True)):
            return  # a renamed run keeps its results
        self._followed = fit, data = now
        train, held_out = (run.training_data, run.held_out_data) if run and run.data is not None else (None, data)
        self.param.update(fit=fit, train=train, held_out=held_out, results={})

    @param.depends("fit", watch=True)
    def _adopt_fit(self) -> None:
        if self.fit is not None and (self.run is None or self.run.fit is not self.fit):
            self.add_run(self.fit)
