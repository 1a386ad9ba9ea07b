"""Reading a million rows beside `pandas.read_csv`, and how soon inputs past the limits are refused."""

import io
import time

import numpy as np
import pandas as pd

from dcm_studio.data import DataError, read

ROWS, ROWS_A_SUBJECT = 1_000_000, 20


def study():
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    dose, subjects = row % 4 == 0, ROWS // ROWS_A_SUBJECT
    columns = {
        "ID": row // ROWS_A_SUBJECT,
        "TIME": (row % ROWS_A_SUBJECT + 0.9 * rng.random(ROWS)).round(2),
        "AMT": np.where(dose, 100, np.nan),
        "DV": np.where(dose, np.nan, rng.lognormal(2, 1, ROWS).round(4)),
        "EVID": dose.astype(int),
        "WT": rng.normal(70, 9, subjects).round(1).repeat(ROWS_A_SUBJECT),
        "SEX": rng.choice(["male", "female"], subjects).repeat(ROWS_A_SUBJECT),
    }
    return pd.DataFrame(columns)


def seconds(work, *arguments, **options):
    """Processor time, the better of two runs."""
    times = []
    for _ in range(2):
        start = time.process_time()
        work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def refuse(content):
    try:
        read(content)
    except DataError:
        return
    raise AssertionError("The input was read.")


def main():
    table = study()
    minutes = (60 * table.TIME).round() + 997 * table.ID % 500_000
    stamps = pd.Timestamp("2025-01-01") + pd.to_timedelta(minutes, "min")
    forms = {
        "NONMEM style": (table, {}),
        "semicolons and decimal commas": (table, {"sep": ";", "decimal": ","}),
        "timestamps": (table.assign(TIME=stamps), {}),
    }
    for name, (rows, dialect) in forms.items():
        content = rows.to_csv(index=False, **dialect).encode()
        peer = seconds(lambda content=content, dialect=dialect: pd.read_csv(io.BytesIO(content), **dialect))
        print(
            f"A million rows, {name}: {seconds(read, content):.2f} s; read_csv {peer:.2f} s; bar {5 * peer + 2:.2f} s"
        )
    header = b"ID,TIME,AMT,DV,ADDL,II\n"
    past_limits = {
        "201 MB": header.ljust(201_000_000),
        "six million rows": header + b"1,0,1,.,.,.\n" * 6_000_000,
        "a million columns": header + b"1," * 1_000_000,
        "a billion doses": header + b"1,0,1,.,1000000000,1\n",
    }
    for name, content in past_limits.items():
        print(f"Refusing {name}: {seconds(refuse, content):.2f} s")


if __name__ == "__main__":
    main()
