"""Simulated studies with a known truth, computed without the package's solver. The tests of analysis use them too."""

import numpy as np
import pandas as pd

from dcm_studio.data import Units, read
from dcm_studio.fitting import Effect, published

TIMES = (0.25, 0.75, 1.5, 3, 6, 10, 16, 24)
TYPICAL = {"CL": 4.0, "V1": 30.0, "Q": 12.0, "V2": 50.0, "Q3": 1.5, "V3": 120.0}
OMEGA = {"CL": 0.3, "V1": 0.2}
PROPORTIONAL = 0.12
TRUE_COVARIATES = {"WT", "CRCL", "SMOKER"}
UNITS = Units(amount="mg", volume="L", time="h")


def simulated_frame(patients=60, seed=0, compartments=1, times=TIMES):
    """One bolus each. Weight acts allometrically, CRCL and smoking act on CL, and AGE, ALB and SEX do nothing."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "ID": np.arange(1, patients + 1),
            "WT": (70 * rng.lognormal(0, 0.3, patients)).round(1),
            "CRCL": (90 * rng.lognormal(0, 0.4, patients)).round(),
            "SMOKER": rng.choice(["no", "yes"], patients, p=[0.6, 0.4]),
            "AGE": rng.uniform(20, 80, patients).round(),
            "ALB": rng.normal(40, 5, patients).round(1),
            "SEX": rng.choice(["F", "M"], patients),
        }
    )
    size = people.WT.to_numpy() / 70
    p = {name: value * size ** (1 if name[0] == "V" else 0.75) for name, value in TYPICAL.items()}
    p["CL"] *= (people.CRCL.to_numpy() / 90) ** 0.6 * np.where(people.SMOKER == "yes", 1.5, 1)
    for name, omega in OMEGA.items():
        p[name] *= rng.lognormal(0, omega, patients)

    matrix = np.zeros((patients, compartments, compartments))
    matrix[:, 0, 0] = -p["CL"] / p["V1"]
    for side, (flow, volume) in zip(range(1, compartments), [("Q", "V2"), ("Q3", "V3")], strict=False):
        matrix[:, side, 0], matrix[:, 0, side] = p[flow] / p["V1"], p[flow] / p[volume]
        matrix[:, 0, 0] -= matrix[:, side, 0]
        matrix[:, side, side] -= matrix[:, 0, side]
    rates, modes = np.linalg.eig(matrix)
    shares = modes[:, 0] * np.linalg.inv(modes)[:, :, 0]
    dose = rng.choice([250.0, 500.0, 1000.0], patients)
    true = (dose / p["V1"])[:, None] * np.einsum("im,imt->it", shares, np.exp(rates[..., None] * times)).real

    levels = people.loc[people.index.repeat(len(times))].assign(TIME=np.tile(times, patients), AMT=0.0, EVID=0)
    levels["DV"] = (true * rng.normal(1, PROPORTIONAL, true.shape)).ravel()
    return pd.concat([people.assign(TIME=0.0, AMT=dose, EVID=1), levels]).sort_values(["ID", "TIME"], ignore_index=True)


def simulated_study(*arguments, **options):
    return read(simulated_frame(*arguments, **options), units=UNITS)


def true_fit(compartments=1, **changes):
    """The model that `simulated_study` draws from, or a wrong one with `changes`."""
    typical = dict(list(TYPICAL.items())[: 2 * compartments])
    effects = [Effect(name, "WT", exponent=1 if name[0] == "V" else 0.75, reference=70) for name in typical]
    effects += [
        Effect("CL", "CRCL", exponent=0.6, reference=90),
        Effect("CL", "SMOKER", factor=1.5, level="yes", reference="no"),
    ]
    settings = {"typical": typical, "effects": effects, "omega": OMEGA, "error": {"proportional": PROPORTIONAL}}
    return published(f"{compartments}cmt", **settings | changes, units=UNITS)
