"""Both solvers against textbook formulas, one dosing pattern at a time."""

from math import exp

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammainc, lambertw

import dcm_studio as dcm

K = 0.1


def bolus(t, amount=100):
    return amount / 10 * exp(-K * t)


def infusion(t, rate, duration):
    return rate * (1 - exp(-K * min(t, duration))) * exp(-K * max(t - duration, 0))


def oral(t, ka=1.5):
    return 10 * ka / (ka - K) * (exp(-K * t) - exp(-ka * t))


def train(single, t, interval=12):
    return sum(single(t + n * interval) for n in range(400) if t + n * interval >= 0)


def dose(time=0, amount=100, **columns):
    return {"TIME": time, "AMT": amount, "EVID": 1, **columns}


def sample(time, **columns):
    return {"TIME": time, "DV": 1, "EVID": 0, **columns}


def predict(structure, rows, rule="locf", **parameters):
    data = dcm.read(pd.DataFrame(rows).assign(ID=1), covariate_rule=rule)
    usual = {"CL": 1, "V1": 10, "KA": 1.5}
    return dcm.simulate(
        data, structure, {k: v for k, v in usual.items() if k in structure.parameters} | parameters
    ).PRED


CASES = {
    "rows at one time act in file order": (
        "1cmt", {}, [dose(), sample(12), dose(12), sample(12)], [bolus(12), bolus(12) + 10],
    ),
    "before the first dose": ("1cmt", {}, [sample(-1), dose(), sample(1)], [0, bolus(1)]),
    "dose at a negative time": ("1cmt", {}, [dose(-2), sample(1)], [bolus(3)]),
    "overlapping infusions": (
        "1cmt", {}, [dose(RATE=20), dose(1, 60, RATE=10), sample(4), sample(9)],
        [infusion(t, 20, 5) + infusion(t - 1, 10, 6) for t in (4, 9)],
    ),
    "a one-minute infusion after a gap": (
        "1cmt", {}, [dose(), dose(700, RATE=6000), sample(703)], [infusion(3, 6000, 1 / 60)],
    ),
    "a repeat comes before a sample that it ties with": (
        "1cmt", {}, [dose(ADDL=3, II=0.1), sample(0.3)], [sum(bolus(t) for t in (0, 0.1, 0.2, 0.3))],
    ),
    "the end of a lag comes before a sample": ("1cmt-lag", {"ALAG1": 2}, [dose(), sample(1.9), sample(2)], [0, 10]),
    "a reset cancels infusions and repeats": (
        "1cmt", {}, [dose(RATE=5, ADDL=4, II=24), {"TIME": 6, "EVID": 3}, dose(7), sample(40)], [bolus(33)],
    ),
    "repeats do not repeat a reset": ("1cmt", {}, [dose(EVID=4, ADDL=1, II=8), sample(9)], [bolus(9) + bolus(1)]),
    "steady state replaces what was there": (
        "1cmt", {}, [dose(0, 900), dose(5, SS=1, II=12), sample(5), sample(17)], [train(bolus, 0), train(bolus, 12)],
    ),
    "a second steady state adds": (
        "1cmt", {}, [dose(SS=1, II=12), dose(6, SS=2, II=12), sample(8)], [train(bolus, 8) + train(bolus, 2)],
    ),
    "steady state with a lag longer than the interval": (
        "1cmt-oral-lag", {"ALAG1": 29}, [dose(SS=1, II=12), *map(sample, (1, 6, 18, 30))],
        [train(oral, t - 29) for t in (1, 6, 18, 30)],
    ),
    "steady state of infusions longer than the interval": (
        "1cmt", {}, [dose(RATE=4, SS=1, II=12), sample(0.5), sample(14)],
        [train(lambda t: infusion(t, 4, 25), t) for t in (0.5, 14)],
    ),
    "an endless infusion stops there": ("1cmt", {}, [dose(0, 0, RATE=7, SS=1, II=0), sample(2)], [7 * exp(-2 * K)]),
    "F shortens a given rate": ("1cmt", {"F1": 0.5}, [dose(RATE=20), sample(4)], [infusion(4, 20, 2.5)]),
    "F slows a given duration": ("1cmt", {"F1": 0.5}, [dose(DUR=5), sample(4)], [infusion(4, 10, 5)]),
    "modelled rate": ("1cmt", {"R1": 40}, [dose(RATE=-1), sample(4)], [infusion(4, 40, 2.5)]),
    "modelled duration": ("1cmt", {"D1": 8}, [dose(RATE=-2), sample(4)], [infusion(4, 12.5, 8)]),
    "zero-order absorption": ("1cmt-zero", {"D1": 8}, [dose(), sample(4)], [infusion(4, 12.5, 8)]),
    "oral and intravenous, each with its own modifiers": (
        "1cmt-oral", {"F1": 0.6, "ALAG2": 1}, [dose(CMT=1), dose(3, CMT=2), sample(6)], [0.6 * oral(6) + bolus(2)],
    ),
    "absorption as fast as elimination": ("1cmt-oral", {"KA": K}, [dose(), sample(7)], [10 * K * 7 * exp(-K * 7)]),
    "transit, absorption and elimination all as fast": (
        "1cmt-oral-transit", {"KA": K, "MTT": 3 / K}, [dose(), sample(30)], [10 * 3**4 / 24 * exp(-3)],
    ),
    "an infusion through the transit compartments": (
        "1cmt-oral-transit", {"KA": K, "MTT": 3 / K}, [dose(RATE=2), sample(30)], [2 * gammainc(5, 3)],
    ),
    "baseline": ("1cmt", {"BASE": 3}, [sample(-1), dose(), sample(1)], [3, 3 + bolus(1)]),
    "amounts carry across a change of volume": (
        "1cmt", {"V1": "V"}, [dose(V=10), {"TIME": 4, "EVID": 2, "V": 20}, sample(6, V=20)], [5 * exp(-0.4 - 0.1)],
    ),
    "a repeat keeps its row's F": (
        "1cmt", {"F1": "FF"}, [dose(ADDL=1, II=8, FF=0.5), sample(4, FF=1), sample(9, FF=1)],
        [bolus(4, 50), bolus(9, 50) + bolus(1, 50)],
    ),
    "saturable elimination": (
        "1cmt-mm", {"VMAX": 6, "KM": 3}, [dose(), sample(4), sample(25)],
        [3 * lambertw(10 / 3 * exp((10 - 0.6 * t) / 3)).real for t in (4, 25)],
    ),
    "saturable steady state": ("1cmt-mm", {"VMAX": 6, "KM": 3}, [dose(0, 0, RATE=5, SS=1, II=0), sample(0)], [15]),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_pattern(built, solver, case):
    name, parameters, rows, expected = CASES[case]
    exact = solver == "exact" and "mm" not in name
    np.testing.assert_allclose(predict(built(name), rows, **parameters), expected, rtol=1e-8 if exact else 2e-5)


@pytest.mark.parametrize(("rule", "exponent"), [("locf", 0.1 * 4 + 0.3 * 6), ("nocb", 0.3 * 10)])
def test_carry_rule(built, rule, exponent):
    rows = [dose(CLI=1), {"TIME": 4, "EVID": 2, "CLI": 3}, sample(10, CLI=3)]
    assert predict(built("1cmt"), rows, rule, CL="CLI")[0] == pytest.approx(10 * exp(-exponent), rel=1e-5)


def test_tiny_and_huge_steps_stay_accurate():
    rows = [dose(RATE=10), sample(1e-9), sample(3000)]
    expected = [-10 * np.expm1(-1e-10), infusion(3000, 10, 10)]
    np.testing.assert_allclose(predict(dcm.Structure("1cmt"), rows), expected, rtol=1e-10)


def test_km_is_in_the_unit_of_the_levels(built):
    data = dcm.patient({}, dcm.bolus(100), times=[4], units=dcm.Units(amount="mg", concentration="ng/mL"))
    level = dcm.simulate(data, built("1cmt-mm"), {"VMAX": 6, "KM": 3000, "V1": 10}).PRED[0]
    assert level == pytest.approx(3000 * lambertw(10 / 3 * exp((10 - 2.4) / 3)).real, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "parameters", "rows", "message"),
    [
        ("1cmt", {}, [dose(CMT=4), sample(1)], r"line 1 \(ID 1\): CMT is 4.*1 \(central\)"),
        ("1cmt", {}, [dose(RATE=-2), sample(1)], "line 1.*needs the parameter D1"),
        ("1cmt", {"CL": -1}, [dose(), sample(1)], "CL is -1"),
        ("1cmt", {"CL": "X"}, [dose(X=0), sample(1, X=0)], "line 1.*column X for CL is 0"),
        ("1cmt", {"KE": 1}, [dose(), sample(1)], "Unknown parameter KE. Choose from CL, V1"),
        ("2cmt", {}, [dose(), sample(1)], "needs a value for Q, V2"),
        ("1cmt-mm", {"VMAX": 6, "KM": 3}, [dose(SS=2, II=24), sample(1)], "SS is 2"),
        ("1cmt-mm", {"VMAX": 6, "KM": 3}, [dose(SS=1, II=12), sample(1)], "line 1.*below VMAX"),
    ],
)
def test_refusals(built, name, parameters, rows, message):
    with pytest.raises(dcm.DCMError, match=message):
        predict(built(name), rows, **parameters)


@pytest.mark.parametrize("name", ["4cmt", "1cmt-nasal", "1cmt-transit"])
def test_unknown_structures_are_explained(name):
    with pytest.raises(dcm.DCMError, match="-oral"):
        dcm.Structure(name)


def test_half_lives_are_the_roots_of_the_quadratic():
    rates = np.roots([1, -(0.1 + 0.2 + 0.05), 0.1 * 0.05])
    found = dcm.Structure("2cmt").half_lives(pd.DataFrame([{"CL": 1, "V1": 10, "Q": 2, "V2": 40}]))
    np.testing.assert_allclose(found.iloc[0], np.log(2) / np.sort(rates)[::-1])


@pytest.mark.parametrize(("name", "said"), [("1cmt-lag", True), ("1cmt-oral-lag", False)])
def test_a_sample_read_as_a_peak_at_the_end_of_a_lag_gets_a_notice(caplog, name, said):
    predict(dcm.Structure(name), [dose(Wait=2), sample(2), sample(3)], ALAG1="WAIT")
    assert ("line 2 (1 in all)" in caplog.text) == said
