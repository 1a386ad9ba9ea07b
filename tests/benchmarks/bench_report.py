"""Times the report, the tables, and saving and opening a study, on the surgical sample and on ten copies of it.

Usage: python tests/benchmarks/bench_report.py
"""

import tempfile
import tracemalloc
from pathlib import Path

import pandas as pd
from bench_analysis import timed

import dcm_studio as dcm
from dcm_studio.dosing import Scenario
from dcm_studio.study import Run


def copies(data, count):
    table = data.table.cells
    frames = [table.assign(ID=table.ID + f"-{copy}") for copy in range(count)]
    return dcm.read(pd.concat(frames).to_csv(index=False).encode(), units=data.units)


def measure(data, folder):
    train, held_out = data.split(0.2)
    model = dcm.DCM("2cmt", ["WT", "AGE", "BGO", "MAJOR"])
    fit = dcm.fit(model, train, progress=False)
    scenarios = tuple(Scenario.of(fit, data[subject]) for subject in data.ids[:2])
    runs = tuple(Run(f"Run {number}", fit, data, tuple(held_out.ids)) for number in range(5))
    study = dcm.Study(data, model, runs, 0, scenarios)
    report, tables, saved = folder / "report.html", folder / "tables.xlsx", folder / "work.dcmstudy"

    print(data)
    timed("  report", lambda: dcm.write_report(fit, data, report, held_out=held_out, scenarios=scenarios), 2)
    timed("  workbook", lambda: dcm.report.write_tables(fit, data, tables))
    timed("  first save of a study with five runs", lambda: study.save(saved))
    timed("  save after an edit", lambda: study.save(saved), 3)
    timed("  open", lambda: dcm.Study.open(saved), 3)
    tracemalloc.start()
    dcm.write_report(fit, data, report, held_out=held_out, scenarios=scenarios)
    print(f"  peak memory of Python and NumPy during the report: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()
    print(f"  report {report.stat().st_size / 1e6:.2f} MB, study {saved.stat().st_size / 1e6:.2f} MB")


def main():
    data = dcm.sample("fviii-surgery")
    with tempfile.TemporaryDirectory() as folder:
        for count in (1, 10):
            measure(copies(data, count), Path(folder))


if __name__ == "__main__":
    main()
