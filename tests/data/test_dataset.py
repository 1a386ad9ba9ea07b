"""Data sets, units, regimens, single patients and the samples."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from tables import events, load, table

from dcm_studio.data import (
    SAMPLES,
    Dose,
    Regimen,
    Units,
    bolus,
    from_members,
    infusion,
    patient,
    read_levels,
    read_regimen,
    sample,
    to_members,
)
from dcm_studio.errors import DCMError
from dcm_studio.kinetics import simulate

CHANGING = "ID,TIME,AMT,DV,EVID,CL / 1,0,10,.,1,1 / 1,2,.,5,0,1 / 1,4,.,4,0,3 / 1,6,.,3,0,3 / 1,9,.,2,0,2"
TWO_PERIODS = "ID,TIME,AMT,DV,EVID / 1,0,10,.,1 / 1,5,.,1,0 / 1,0,20,.,4 / 1,5,.,2,0 / 2,0,30,.,1"
ROUGH_VALUES = {
    "theophylline": {"CL": 3, "V1": 30, "KA": 1.5},
    "phenobarbital": {"CL": 0.006, "V1": 1.3},
    "remifentanil": {"CL": 2.5, "V1": 5, "Q": 1.5, "V2": 8, "Q3": 0.1, "V3": 4},
    "warfarin": {"CL": 0.13, "V1": 8, "KA": 1, "ALAG1": 0.8},
}


def levels(data, clearance=1):
    return simulate(data, "1cmt", {"CL": clearance, "V1": 10}).PRED.to_numpy()


def test_reading_does_not_import_torch():
    code = "import sys, dcm_studio.data as d; d.sample('warfarin'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "subjects", "observations"),
    [
        ("theophylline", 12, 132),
        ("phenobarbital", 59, 155),
        ("remifentanil", 65, 1992),
        ("warfarin", 32, 247),
        ("fviii-single", 120, 720),
        ("fviii-surgery", 110, 1420),
    ],
)
def test_each_sample_has_its_size_and_a_set_up_that_fits_its_units(name, subjects, observations):
    data, setup = sample(name), SAMPLES[name]
    assert (len(data), len(data.observations)) == (subjects, observations)
    assert set(setup.covariates) <= set(data.offered) and data.weight == "WT"
    guess = simulate(data, setup.structure, setup.zeta0 or ROUGH_VALUES[name]).query("DV > 0 and PRED > 0")
    assert 0.7 < (guess.PRED / guess.DV).median() < 1.4
    assert setup.simulated or not setup.zeta0  # a prior from a study's own fit would flatter it


def test_a_split_parts_subjects_and_repeats_with_its_seed():
    data = sample("phenobarbital")
    train, test = data.split(0.25, seed=1)
    assert (len(test), sorted(train.ids + test.ids)) == (15, sorted(data.ids))
    assert test.ids == data.split(0.25, seed=1)[1].ids != data.split(0.25, seed=2)[1].ids
    assert test.rows.SUBJECT.unique().tolist() == list(range(15))
    assert events(test[test.ids[3]]) == events(data[test.ids[3]])
    with pytest.raises(DCMError, match="no subject 99"):
        data[99]


@pytest.mark.parametrize(
    ("rule", "eliminated"), [("locf", [0.1, 0.3, 0.7, 1.6, 2.1]), ("nocb", [0.1, 0.5, 1.1, 1.8, 2.2])]
)
def test_a_grid_keeps_the_covariate_changes_of_the_samples_it_replaces(rule, eliminated):
    grid = load(CHANGING, covariate_rule=rule).at([1, 3, 5, 8, 10])
    assert grid.observations.empty
    np.testing.assert_allclose(levels(grid, "CL"), np.exp(-np.array(eliminated)))


def test_a_grid_goes_in_the_last_period_or_in_each():
    data = load(TWO_PERIODS)
    np.testing.assert_allclose(levels(data.at([-1, 0])), [0, 2, 0, 3])
    np.testing.assert_allclose(levels(data.at([-1, 0], every_period=True)), [0, 1, 0, 2, 0, 3])
    np.testing.assert_allclose(levels(data.at([[10], [20]])), [2 / np.e, 3 / np.e**2])
    assert data["1"].regimen == bolus(20)


@pytest.mark.parametrize("text", ["ID,TIME,AMT,DV", "ID,TIME,AMT (mg),DV (ng/mL),SEX,WT,NOTE"])
def test_a_data_set_is_stored_whole(text):
    data = load(f"{text} / 1,0,5,.{',F,70,' * ('SEX' in text)} / 1,1,.,<2", covariate_rule="nocb")
    for copy in (from_members(to_members(data)), pickle.loads(pickle.dumps(data))):
        for part in ("rows", "covariates"):
            pd.testing.assert_frame_equal(getattr(copy, part), getattr(data, part), check_column_type=False)
        pd.testing.assert_frame_equal(copy.table.cells, data.table.cells)
        plain = ("units", "audit", "options", "weight", "offered", "covariate_rule", "fingerprint")
        assert [getattr(copy, name) for name in plain] == [getattr(data, name) for name in plain]
    with pytest.raises(DCMError, match="damaged"):
        from_members({**to_members(data), "rows.parquet": b"PAR1"})


def test_users_text_stays_text_in_a_notebook():
    html = load("ID,TIME,AMT,DV,<i>X / <b>,0,5,.,<script> / 2,0,5,.,.", name="<u>")._repr_html_()
    assert "&lt;script&gt;" in html and not any(tag in html for tag in ("<script>", "<i>", "<u>"))


@pytest.mark.parametrize(
    ("declared", "scale", "volume"),
    [
        ({}, 1, None),
        ({"amount": "mg", "concentration": "ng/mL"}, 1000, "L"),
        ({"amount": "mg", "concentration": "mcg/ml"}, 1, "L"),
        ({"amount": "IU", "concentration": "IU/mL"}, 1, "mL"),
        ({"amount": "IU", "volume": "mL", "concentration": "%"}, 100, "mL"),
        ({"amount": "mg/kg", "concentration": "mg/L"}, 1, "L/kg"),
        ({"amount": "mg", "concentration": "uM", "molar_mass": 250}, 4, "L"),
        ({"amount": "mmol", "concentration": "mg/L", "molar_mass": 250}, 250, "L"),
    ],
)
def test_the_factor_follows_from_the_units(declared, scale, volume):
    assert (Units(**declared).scale, Units(**declared).volume) == (scale, volume)


def test_labels_are_empty_until_their_units_are_declared():
    units = Units(amount="mg", volume="L", time="minutes")
    assert [units.label(kind) for kind in ("concentration", "clearance", "rate_constant", "auc")] == [
        "mg/L",
        "L/min",
        "1/min",
        "mg·min/L",
    ]
    assert Units(time="h").label("auc") == Units(amount="mg").label("rate") == ""


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Units(amount="mg", concentration="IU/mL"), "cannot be converted"),
        (lambda: Units(amount="mg", concentration="nM"), "molar mass"),
        (lambda: Units(amount="mg/kg", volume="L"), "both per kg"),
        (lambda: Units(amount="spoons"), "Choose from g, mg"),
        (lambda: bolus(-1), "amount is -1"),
        (lambda: bolus(np.nan), "amount is nan"),
        (lambda: bolus(1, count=3), "interval"),
        (lambda: infusion(rate=1, amount=1, duration=1), "either"),
        (lambda: infusion(rate=1, duration=0), "above zero"),
        (lambda: patient({}, bolus(1), {1: "high"}), "must be a number"),
        (lambda: patient({}, bolus(1), times=[np.inf]), "finite"),
        (lambda: read_regimen(table("ID,TIME,AMT / 1,0,5 / 2,0,5")), "2 subjects"),
        (lambda: read_levels(table("TIME,DV / 2025-01-31 08:00,5")), "time zero"),
    ],
)
def test_bad_values_are_refused_in_words(make, words):
    with pytest.raises(DCMError, match=words):
        make()


def test_regimens_add_up_in_order_of_time_and_survive_csv_and_json():
    plan = sum([infusion(rate=200, duration=72), bolus(3000, -1), bolus(500, 80, every=12, count=3)]) + Dose(
        time=5, amount=60, duration=3, given="rate"
    )
    assert [dose.time for dose in plan] == [-1, 0, 5, 80]
    assert (plan.total, plan.end, len(plan.expanded())) == (14400 + 3000 + 1500 + 60, 104, 6)
    assert read_regimen(plan.to_csv().encode()) == Regimen.model_validate_json(plan.model_dump_json()) == plan


def test_a_regimen_taken_from_data_predicts_as_the_data_do():
    data = load(
        "ID,TIME,AMT,DV,RATE,SS,II,ADDL / 1,0,0,.,10,1,0,0 / 1,2,30,.,15,0,6,1 / 1,3,.,1,.,.,.,. / 1,11,.,1,.,.,.,."
    )
    np.testing.assert_allclose(levels(patient({}, data.regimen, times=[3, 11])), levels(data))


def test_a_patients_level_at_a_dose_is_a_trough_and_a_grid_point_a_peak():
    decay = np.exp(-1.2)
    np.testing.assert_allclose(
        levels(patient({}, bolus(10, every=12, count=3), {12: 0.3}, times=[12])), [decay, 1 + decay]
    )
    np.testing.assert_allclose(
        levels(patient({}, bolus(10, every=12, steady_state=True), {0: 0.4})), [decay / (1 - decay)]
    )


def test_a_patients_covariates_can_change():
    history = pd.DataFrame({"TIME": [4, 0], "CL": [3, 1], "SEX": [None, "F"]})
    data = patient(history, bolus(10), read_levels(table("Time,Conc / 2,0.8 / 6,<0.5")))
    np.testing.assert_allclose(levels(data, "CL"), np.exp([-0.2, -1.0]))
    assert (data.observations.CENS.tolist(), set(data.covariates.SEX)) == ([0, 1], {"F"})
