"""Writes the two simulated factor VIII studies beside this file."""

from pathlib import Path

from dcm_studio import trials
from dcm_studio.data import Dataset

COVARIATES = ["WT", "AGE", "BGO", "MAJOR"]


def as_csv(data: Dataset, *events: str) -> str:
    table = data.to_frame()[["ID", "TIME", *events, "DV", "EVID", *COVARIATES]].round({"DV": 3})
    return table.to_csv(index=False, na_rep=".", float_format="%g", lineterminator="\n")


def studies() -> dict[str, str]:
    single = trials.measure(trials.single_dose(120, seed=1), (0.5, 4, 12, 24, 36, 48), seed=2)
    return {"fviii-single": as_csv(single, "AMT"), "fviii-surgery": as_csv(trials.surgery(110, seed=1), "AMT", "RATE")}


if __name__ == "__main__":
    for name, text in studies().items():
        Path(__file__).with_name(f"{name}.csv").write_text(text, newline="\n")
