"""A simulated ward export with everything that must not leak, and a variant with markup wherever text can go."""

import numpy as np
import pandas as pd

MARKUP = '<img src=x onerror="window.top.pwned=1"></script><b class=pwned>$$x$$'


def ward_table(patients=12, mark=""):
    """One bolus and four levels for each patient, from a one-compartment model in which the group halves CL."""
    rng, rows = np.random.default_rng(1), []
    for index in range(patients):
        weight, group = round(rng.uniform(40, 100), 1), index % 2
        clearance, volume = np.array([4 / (1 + group) * (weight / 70) ** 0.75, 0.5 * weight]) * rng.lognormal(0, 0.2, 2)
        start = pd.Timestamp("2019-03-14 08:00") + pd.Timedelta(days=index)
        # The first patient's levels are out of order, which puts their ID in the audit.
        for hours in (0, 4, 1, 8, 24) if index == 0 else (0, 1, 4, 8, 24):
            level = 500 / volume * np.exp(-clearance / volume * hours) * rng.lognormal(0, 0.08)
            rows.append(
                {
                    "ID": f"MRN77{index:02}{mark}",
                    "TIME": f"{start + pd.Timedelta(hours=hours):%Y-%m-%d %H:%M}",
                    "AMT": None if hours else 500,
                    "DV": round(level, 3) if hours else None,
                    "WT": weight,
                    f"GROUP{mark}": ("fast", "slow")[group] + mark,
                    f"WARDNAME{mark}": ("Zebrawing", "Quokkawing", "Okapiwing")[index % 3],
                    "POSTCODE": 918273 + 7 * index,
                }
            )
    return pd.DataFrame(rows)


def ward_csv(**options):
    return ward_table(**options).to_csv(index=False).encode()
