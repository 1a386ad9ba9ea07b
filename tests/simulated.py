"""Simulated studies with a known truth. The levels come from SciPy's matrix exponential, not from our solver."""

import numpy as np
import pandas as pd
from scipy.linalg import expm

import dcm_studio as dcm

TIMES = np.array([0.25, 1.5, 4, 10, 22, 36])
OMEGA = {"CL": 0.3, "V1": 0.2}


def people(rng, n, weights=(45, 120)):
    return pd.DataFrame(
        {
            "WT": np.exp(rng.uniform(*np.log(weights), n)).round(1),
            "AGE": rng.uniform(18, 85, n).round(),
            "CRCL": rng.lognormal(np.log(90), 0.3, n).round(),
            "SEX": rng.choice(["female", "male"], n),
            "KIT": rng.integers(0, 2, n) * (rng.random(n) < 0.6),
            **{f"NOISE{i}": rng.normal(size=n).round(2) for i in range(5)},
        }
    )


def typical(x):
    size = x.WT / 70
    clearance = 3 * size**0.75 * (x.CRCL / 90) ** 0.6 * np.where(x.SEX == "female", 0.8, 1)
    return pd.DataFrame({"CL": clearance, "V1": 20 * size, "Q": 8 * size**0.75, "V2": 30 * size})


def bolus_levels(p, times, dose=500.0):
    """[patient, time] in a two-compartment model."""
    cl, v1, q, v2 = p[["CL", "V1", "Q", "V2"]].to_numpy().T
    rates = np.stack([-(cl + q) / v1, q / v2, q / v1, -q / v2], -1).reshape(-1, 1, 2, 2)
    return dose * expm(rates * times[..., None, None])[..., 0, 0] / v1[:, None]


def study(seed, n=120, truth=typical, omega=OMEGA, proportional=0.15, additive=0.0, assay=1.0, times=TIMES, **cohort):
    """The rows of a study with one bolus. TRUE is the level of the typical patient with these covariates."""
    rng = np.random.default_rng(seed)
    x = people(rng, n, **cohort)
    own = truth(x)
    for name, sd in omega.items():
        own[name] *= rng.lognormal(0, sd, n)
    times = times * rng.uniform(0.8, 1.2, (n, len(times)))
    reading = np.where(x.KIT == 1, assay, 1.0)[:, None]
    levels = bolus_levels(own, times) * reading
    levels += np.hypot(additive, proportional * levels) * rng.normal(size=levels.shape)
    x = x.assign(ID=np.arange(1, n + 1))
    samples = x.loc[x.index.repeat(times.shape[1])].assign(
        TIME=times.ravel(), AMT=0.0, DV=levels.ravel(), TRUE=(bolus_levels(truth(x), times) * reading).ravel()
    )
    return pd.concat([x.assign(TIME=0.0, AMT=500.0), samples]).sort_values("ID", kind="stable", ignore_index=True)


def dataset(seed, **options):
    return dcm.read(study(seed, **options).drop(columns="TRUE"))


def miss(fit, rows, against="TRUE"):
    """Mean absolute log error of the typical prediction."""
    predicted = fit.predict(dcm.read(rows.drop(columns="TRUE"))).PRED.to_numpy()
    wanted = rows[against].dropna().to_numpy()
    return np.abs(np.log(predicted[wanted > 0] / wanted[wanted > 0])).mean()


def u_shaped(x):
    return typical(x).assign(CL=lambda p: p.CL * np.exp(0.9 * ((x.AGE - 50) / 33) ** 2))


def interacting(x):
    return typical(x).assign(CL=lambda p: p.CL * np.exp(np.where(x.SEX == "female", 0.6, -0.6) * (x.AGE - 50) / 33))


def not_allometric(x):
    return typical(x).assign(Q=8.0, V2=30.0)


def coverage(fit, rows, draws=400):
    """The share of new patients' levels inside their 90% prediction interval."""
    data, rng = dcm.read(rows.drop(columns="TRUE")), np.random.default_rng(0)
    eta = rng.multivariate_normal(np.zeros(len(fit.random)), fit.omega, (draws, len(data)))
    lower, upper = np.quantile(fit.error.sample(fit.bind(data).concentrations(eta), rng), [0.05, 0.95], axis=0)
    return data.samples.DV.between(lower, upper).mean()
