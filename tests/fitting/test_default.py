"""The default and allometric presets, on simulations with a known truth and against nlmixr2."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulated as sim

import dcm_studio as dcm
from dcm_studio.fitting import suggest_zeta0

COVARIATES = ["WT", "AGE", "CRCL", "SEX"]


def train(data, covariates=COVARIATES, structure="2cmt", **options):
    return dcm.fit(dcm.DCM(structure, covariates, **options), data, progress=False)


def estimates(fit):
    return fit.summary().set_index("parameter")


def at(fit, **covariates):
    return fit.parameters(pd.DataFrame([fit.reference | covariates])).iloc[0]


@pytest.fixture(scope="module")
def data():
    return sim.dataset(0)


@pytest.fixture(scope="module")
def plain(data):
    return train(data)


def test_recovers_typical_values_variability_and_error(plain):
    table = estimates(plain)
    assert plain.converged
    np.testing.assert_allclose(table.estimate, sim.typical(pd.DataFrame([plain.reference])).iloc[0], 0.1)
    np.testing.assert_allclose(table.omega[["CL", "V1"]], list(sim.OMEGA.values()), 0.2)
    assert plain.error.proportional == pytest.approx(0.15, rel=0.1)
    assert 0.86 < sim.coverage(plain, sim.study(50, n=300)) < 0.94


def test_the_allometric_preset_agrees_with_nlmixr2():
    peer = pd.read_csv(Path(__file__).parents[1] / "references/phenobarbital_nlmixr2_estimates.csv").iloc[0]
    fit = train(dcm.sample("phenobarbital"), ["WT"], "1cmt", preset="allometric", error="proportional")
    np.testing.assert_allclose(at(fit, WT=1.3), [peer.CL, peer.V1], 0.025)
    np.testing.assert_allclose(estimates(fit).omega, [peer.omega_CL, peer.omega_V1], 0.05)
    assert fit.error.proportional == pytest.approx(peer.proportional, rel=0.02)
    assert fit.ofv == pytest.approx(peer.OFV, abs=1)


def test_noise_covariates_cost_little(data, plain):
    noisy, new = train(data, [*COVARIATES, *(f"NOISE{i}" for i in range(5))]), sim.study(50, n=300)
    assert sim.miss(noisy, new, "DV") < 1.02 * sim.miss(plain, new, "DV")


@pytest.mark.parametrize(("truth", "network"), [(sim.u_shaped, "branches"), (sim.interacting, "joint")])
def test_learns_what_a_log_linear_model_cannot(truth, network):
    data, new = sim.dataset(1, truth=truth), sim.study(51, truth=truth)
    assert sim.miss(train(data, network=network), new) < 0.5 * sim.miss(train(data, network="linear"), new)


def test_undoes_allometry_where_it_is_false():
    fit = train(sim.dataset(2, truth=sim.not_allometric, weights=(10, 120)))
    np.testing.assert_allclose((at(fit, WT=120) / at(fit, WT=10))[["Q", "V2"]], 1, atol=0.25)


def test_recovers_an_assay_that_reads_low():
    fit = train(sim.dataset(3, assay=0.66), assay=["KIT"])
    assert (at(fit, KIT=0).ASSAY, at(fit, KIT=1).ASSAY) == pytest.approx((1, 0.66), abs=0.05)


def test_recovers_a_correlation():
    def correlated(x):
        return sim.typical(x).mul(np.exp(0.3 * x.NOISE0).to_numpy()[:, None] ** np.array([1, 1, 0, 0]))

    data = sim.dataset(4, n=200, truth=correlated, omega={"CL": 0.2, "V1": 0.2})
    omega = train(data, random=["CL", "V1"], full_omega=True).omega
    np.testing.assert_allclose(omega, [[0.13, 0.09], [0.09, 0.13]], 0.25)


def test_censored_levels_remove_the_bias_that_dropping_them_gives():
    rows = sim.study(5, proportional=0.25).drop(columns="TRUE")
    low = rows.DV < 2.5
    censored = train(dcm.read(rows.assign(DV=rows.DV.mask(low, 2.5), CENS=low * 1)))
    whole, dropped = (at(train(dcm.read(each)), **censored.reference).CL for each in (rows, rows[~low]))
    assert abs(at(censored).CL - whole) < 0.4 * abs(dropped - whole)


def test_learns_from_a_covariate_that_changes_within_patients():
    rng, rows = np.random.default_rng(0), []
    for subject in range(40):
        amount, own = 0.0, rng.lognormal(0, 0.2)
        for day, crcl in enumerate(rng.lognormal(np.log(80), 0.4, 5)):
            amount = (amount + 100) * np.exp(-2 * own * (crcl / 80) ** 0.8 / 40 * 24)
            rows += [
                (subject, 24 * day, 100, None, crcl),
                (subject, 24 * day + 24, 0, amount / 40 * rng.lognormal(0, 0.08), crcl),
            ]
    fit = train(dcm.read(pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "CRCL"])), ["CRCL"], "1cmt")
    ratio = at(fit, CRCL=120) / at(fit, CRCL=60)
    assert (ratio.CL, ratio.V1) == pytest.approx((2**0.8, 1), rel=0.08)


def test_fixed_shared_chosen_and_bounded_parameters(data):
    treatment = {
        "Q": dcm.Parameter(fixed=True),
        "V2": dcm.Parameter(covariates=()),
        "V1": dcm.Parameter(covariates=["WT"]),
        "CL": dcm.Parameter(bounds=(2, 3.5)),
    }
    fit = train(data, zeta0={"Q": 7}, parameters=treatment)
    values = fit.parameters(data.baseline)
    assert (values.Q == 7).all() and "Q" not in fit.random
    assert np.ptp(values.V2) < 1e-9
    assert at(fit, AGE=20, SEX="male").V1 == pytest.approx(at(fit, AGE=80, SEX="female").V1)
    assert values.CL.between(2, 3.5).all() and np.ptp(values.CL) > 1


@pytest.mark.parametrize("source", ["column", "estimated"])
def test_endogenous_baseline(source):
    rows = sim.study(6, n=60, times=np.r_[sim.TIMES, 200]).assign(DV=lambda r: r.DV + 2, OWN=2.0)
    base = dcm.Parameter(column="OWN") if source == "column" else dcm.Parameter(covariates=())
    fit = train(dcm.read(rows), parameters={"BASE": base})
    assert at(fit).BASE == pytest.approx(2, rel=0.05)
    assert at(fit).CL == pytest.approx(sim.typical(pd.DataFrame([fit.reference])).CL[0], rel=0.15)


def test_uncertainty_grows_away_from_the_data(plain):
    patients = pd.DataFrame([plain.reference | {"CRCL": value} for value in (90, 45, 10)])
    spread = np.log(plain.parameter_draws(patients, 2000)[..., 0]).std(0)
    assert spread[0] < spread[1] < spread[2] / 2
    assert plain.outside(patients[:1]) == [] and "CRCL is 10, outside" in plain.outside(patients[2:])[0]


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_guess_ten_times_off_reaches_the_same_fit(data, plain, factor):
    guess = estimates(plain).estimate * [factor, 1 / factor, factor, factor]
    fit = train(data, zeta0=guess.to_dict())
    np.testing.assert_allclose(estimates(fit).estimate, estimates(plain).estimate, 0.01)


def test_sparse_data_keep_a_given_zeta0_and_flag_what_they_cannot_tell():
    troughs = sim.dataset(7, times=np.array([24.0]))
    fit = train(troughs, ["WT"], zeta0={"CL": 3, "V1": 20, "Q": 8, "V2": 30})
    assert at(fit).Q == pytest.approx(8, rel=0.3)
    assert fit.random == ()
    assert any("say little about" in note and "Q" in note for note in fit.notes)


@pytest.mark.parametrize("name", ["1cmt", "3cmt", "2cmt-oral-lag", "1cmt-zero", "1cmt-oral-transit", "1cmt-oral-mm"])
def test_suggested_zeta0_draws_the_curve_of_each_structure(name):
    values = {"CL": 4, "V1": 30, "Q": 12, "V2": 60, "Q3": 2, "V3": 200, "KA": 1.2, "MTT": 1.5, "ALAG1": 0.4, "D1": 2}
    truth = {key: (values | {"VMAX": 40, "KM": 5})[key] for key in dcm.Structure(name).parameters}
    times = np.geomspace(0.5, 48, 14)
    exact = dcm.simulate(dcm.patient({}, dcm.bolus(800), times=times), name, truth).PRED
    data = dcm.patient({}, dcm.bolus(800), dict(zip(times, exact, strict=True)))
    np.testing.assert_allclose(dcm.simulate(data, name, suggest_zeta0(dcm.DCM(name), data)).PRED, exact, 0.1, 0.01)


def test_other_units_give_the_same_fit(data, plain):
    rows = sim.study(0).drop(columns="TRUE")
    fit = train(dcm.read(rows.assign(TIME=rows.TIME * 60, DV=rows.DV * 1000)))
    np.testing.assert_allclose(
        fit.predict(dcm.read(rows.assign(TIME=rows.TIME * 60))).PRED / 1000, plain.predict(data).PRED, 2e-3
    )


def test_saturable_steady_states_close_to_vmax():
    """As with phenytoin: some patients' doses exceed what the typical patient could clear."""
    rng, rows = np.random.default_rng(0), []
    for subject in range(40):
        vmax, km = 20 * rng.lognormal(0, 0.2), 5 * rng.lognormal(0, 0.2)
        for visit, share in enumerate(rng.uniform([0.4, 0.6, 0.8], [0.6, 0.8, 0.9])):
            level = km * share / (1 - share) * rng.lognormal(0, 0.08)
            rows += [(subject, 1000 * visit, 0, share * vmax, 1, 1, None), (subject, 1000 * visit, 0, 0, 0, 0, level)]
    data = dcm.read(pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "RATE", "SS", "EVID", "DV"]))
    fit = train(data, [], "1cmt-mm", zeta0={"V1": 50}, parameters={"V1": dcm.Parameter(fixed=True)})
    assert fit.converged
    np.testing.assert_allclose(at(fit)[["VMAX", "KM"]], [20, 5], 0.15)


@pytest.mark.parametrize("error", ["combined", "proportional"])
def test_a_lag_among_samples_below_the_limit(error):
    rng, times, rows = np.random.default_rng(2), np.array([0.25, 0.5, 1, 1.5, 2, 4, 8, 24]), []
    for subject in range(40):
        k, ka, lag = np.array([0.1, 1.2, 0.8]) * rng.lognormal(0, 0.3, 3)
        after = np.maximum(times - lag, 0)
        levels = 12 * ka / (ka - k) * (np.exp(-k * after) - np.exp(-ka * after)) * rng.normal(1, 0.15, len(times))
        rows += [
            (subject, 0, 480, None, 0),
            *((subject, t, 0, max(y, 0.1), int(y < 0.1)) for t, y in zip(times, levels, strict=True)),
        ]
    fit = train(pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "CENS"]), [], "1cmt-oral-lag", error=error)
    assert (at(fit).ALAG1, fit.error.proportional) == pytest.approx((0.8, 0.15), rel=0.25)


def test_doses_per_kg_give_the_same_predictions():
    rows = sim.study(8, n=40).drop(columns="TRUE")
    per_kg = dcm.read(rows.assign(AMT=rows.AMT / rows.WT), units={"amount": "mg/kg", "concentration": "mg/L"})
    one, other = (train(each, ["WT"], preset="allometric").predict(each).PRED for each in (rows, per_kg))
    np.testing.assert_allclose(one, other, 0.02)
