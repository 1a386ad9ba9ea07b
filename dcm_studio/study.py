"""A study (data, settings, runs and scenarios) and its file. docs/saved-work.md gives the format."""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pandas as pd

from dcm_studio import archive
from dcm_studio.data import Dataset, from_members, to_members
from dcm_studio.errors import DCMError

if TYPE_CHECKING:
    from dcm_studio.dosing import Scenario
    from dcm_studio.fitting import Fit
    from dcm_studio.kinetics import ODEModel
    from dcm_studio.model import DCM

SUFFIX = ".dcmstudy"
VERSION = 1
_RESULT_KINDS = ("Validation", "Replicates", "Selection")

# The app saves after every edit, and the data seldom change.
_written: WeakKeyDictionary[Dataset, dict[str, bytes]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Run:
    """A fit, the data as they were read when it was trained (None if that was elsewhere), and the IDs kept from it."""

    name: str
    fit: Fit
    data: Dataset | None = None
    held_out: tuple[str, ...] = ()
    scores: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def training_data(self) -> Dataset | None:
        if self.data is None or not self.held_out:
            return self.data
        return self.data.select(set(self.data.ids).difference(self.held_out))

    @cached_property
    def held_out_data(self) -> Dataset | None:
        return self.data.select(self.held_out) if self.data is not None and self.held_out else None


@dataclass(frozen=True, eq=False)
class Study:
    """All the work on a data set. `current` is the index of the run in use, and `results` are that run's analyses."""

    data: Dataset | None = None
    model: DCM | None = None
    runs: tuple[Run, ...] = ()
    current: int | None = None
    scenarios: tuple[Scenario, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    results: Mapping[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return "Models without data" if self.data is None else self.data.name

    @property
    def summary(self) -> str:
        counts = {"patient": len(self.data or ()), "run": len(self.runs), "scenario": len(self.scenarios)}
        return ", ".join(f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count)

    def __repr__(self) -> str:
        return f"Study of {self.title}: {self.summary}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole study, patient data included, to a file that only this user can read."""
        archive.write_atomic(path, self.to_bytes())

    @classmethod
    def open(cls, path: str | os.PathLike[str], models: Iterable[ODEModel] = ()) -> Study:
        """Read a saved study. `models` are the ODE models of your own that it names."""
        return cls.from_bytes(archive.read_limited(path), models)

    def to_bytes(self) -> bytes:
        members: dict[str, bytes] = {}
        # Runs usually share the study's data, which are then stored once.
        datasets = [data for data in dict.fromkeys([self.data, *(run.data for run in self.runs)]) if data is not None]
        folders: dict[Dataset | None, str] = {data: f"data/{index}/" for index, data in enumerate(datasets)}
        for data in datasets:
            if data not in _written:
                _written[data] = to_members(data)
            members |= {folders[data] + name: content for name, content in _written[data].items()}
        members |= {f"runs/{index}.dcm": run.fit.to_bytes() for index, run in enumerate(self.runs)}
        contents = {
            "data": folders.get(self.data),
            "model": self.model and self.model.to_dict(),
            "runs": [
                {"name": run.name, "data": folders.get(run.data), "held_out": run.held_out, "scores": dict(run.scores)}
                for run in self.runs
            ],
            "current": self.current,
            "scenarios": [scenario.model_dump(mode="json") for scenario in self.scenarios],
            "settings": dict(self.settings),
            "results": {name: _write_result(result, members) for name, result in self.results.items()},
        }
        members["study.json"] = json.dumps(contents, indent=1).encode()
        members["label.json"] = json.dumps({"title": self.title, "summary": self.summary}).encode()
        return archive.pack("study", VERSION, members)

    @classmethod
    def from_bytes(cls, content: bytes, models: Iterable[ODEModel] = ()) -> Study:
        members = archive.unpack(content, "study", VERSION)
        try:
            return _read(members, tuple(models))
        except DCMError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
            raise DCMError("This study file is damaged: a part of it is missing or cannot be read.") from error


def file_name(title: str) -> str:
    """A name for a study's file that every system accepts."""
    return (re.sub(r"[^\w-]+", " ", Path(title).stem).strip() or "study") + SUFFIX


def describe(path: Path) -> tuple[str, str]:
    """A saved study's title and summary, without reading its data."""
    try:
        with zipfile.ZipFile(path) as file:
            label = json.loads(file.read("label.json"))
        return label["title"], label["summary"]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, OSError):
        return "Unreadable study", "damaged, or from a newer release"


def _read(members: dict[str, bytes], models: tuple[ODEModel, ...]) -> Study:
    contents = json.loads(members["study.json"])
    datasets = {
        folder: from_members({name.removeprefix(folder): members[name] for name in members if name.startswith(folder)})
        for folder in {part["data"] for part in (contents, *contents["runs"])} - {None}
    }
    runs = tuple(
        Run(
            str(run["name"]),
            _read_fit(members[f"runs/{index}.dcm"], models),
            datasets.get(run["data"]),
            tuple(run["held_out"]),
            dict(run["scores"]),
        )
        for index, run in enumerate(contents["runs"])
    )
    if contents["current"] not in (None, *range(len(runs))):
        raise LookupError("the current run")
    return Study(
        data=datasets.get(contents["data"]),
        model=contents["model"] and _read_model(contents["model"], models),
        runs=runs,
        current=contents["current"],
        scenarios=tuple(map(_read_scenario, contents["scenarios"])),
        settings=dict(contents["settings"]),
        results={name: _read_result(result, members, models) for name, result in contents["results"].items()},
    )


def _read_fit(content: bytes, models: tuple[ODEModel, ...]) -> Fit:
    from dcm_studio.fitting import Fit  # late, as below: a study with no model opens without torch

    return Fit.from_bytes(content, models)


def _read_model(values: dict[str, Any], models: tuple[ODEModel, ...]) -> DCM:
    from dcm_studio.model import DCM

    return DCM.from_dict(values, models)


def _read_scenario(values: dict[str, Any]) -> Scenario:
    from dcm_studio.dosing import Scenario

    return Scenario.model_validate(values)


def _write_result(result: Any, members: dict[str, bytes]) -> dict[str, Any]:
    """The fields of a result as plain values. Its tables are added to `members`."""
    if (kind := type(result).__name__) not in _RESULT_KINDS:
        raise DCMError(f"A study cannot hold a result of the kind {kind}, only {', '.join(_RESULT_KINDS)}.")
    values, tables = {}, {}
    for name, value in ((each.name, getattr(result, each.name)) for each in fields(result)):
        if isinstance(value, pd.DataFrame):
            tables[name] = f"results/{len(members)}.parquet"
            members[tables[name]] = value.to_parquet()
        else:
            values[name] = value.to_dict() if name == "model" else asdict(value) if name == "band" else value
    return {"kind": kind, "values": values, "tables": tables}


def _read_result(saved: dict[str, Any], members: dict[str, bytes], models: tuple[ODEModel, ...]) -> Any:
    from dcm_studio import analysis

    values = saved["values"] | {name: pd.read_parquet(io.BytesIO(members[at])) for name, at in saved["tables"].items()}
    if "band" in values:
        values["band"] = analysis.Band(**values["band"])
    if "model" in values:
        values["model"] = _read_model(values["model"], models)
    return {kind: getattr(analysis, kind) for kind in _RESULT_KINDS}[saved["kind"]](**values)
