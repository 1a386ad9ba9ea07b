import numpy as np
import pandas as pd
import pytest

from dcm_studio.analysis import Band, evaluate, residuals_by_day, score_table, scores
from dcm_studio.data import Units
from dcm_studio.errors import DCMError


def test_scores_match_a_hand_calculation_and_skip_censored_levels():
    table = pd.DataFrame(
        {
            "ID": list("aabbb"),
            "DV": [1, 0.1, 0.5, 0.2, 0.01],
            "PRED": [1.04, 0.125, 0.25, 0.2, 9],
            "CENS": [0, 0, 0, 0, 1],
        }
    )
    rmse = np.sqrt((0.04**2 + 0.025**2 + 0.25**2) / 4)
    expected = {"bias": -0.185 / 4, "rmse": rmse, "within_20": 50, "within_30": 75, "accuracy": 50}
    assert scores(table, Band()).estimate.to_dict() == pytest.approx(expected)


def test_intervals_count_patients_and_not_levels():
    errors = np.random.default_rng(1).normal(size=200)
    table = pd.DataFrame({"ID": np.arange(200), "DV": 10.0, "PRED": 10 + errors})
    bias = scores(pd.concat([table] * 10, ignore_index=True), Band()).loc["bias"]
    assert bias.upper - bias.lower == pytest.approx(2 * 1.96 * errors.std() / np.sqrt(200), rel=0.1)


def test_one_patient_gets_no_interval():
    result = scores(pd.DataFrame({"ID": "a", "DV": [1.0, 2.0], "PRED": [1.5, 2.5]}), Band())
    assert score_table(result.reset_index().assign(model="m")).Bias[0] == "0.50"


@pytest.mark.parametrize(
    ("levels", "unit", "high"),
    [([0.4, 0.9], "", 0.05), ([20, 30], "mg/L", 5), ([0.01], "IU/mL", 0.05), ([3], "IU/dL", 5)],
)
def test_the_default_band_follows_the_scale_of_the_levels(levels, unit, high):
    assert Band.for_levels(levels, unit).high == high


def test_an_empty_band_and_data_with_only_censored_levels_are_refused():
    with pytest.raises(DCMError, match="above zero"):
        Band(high=0)
    with pytest.raises(DCMError, match="no measured level"):
        scores(pd.DataFrame({"ID": ["a"], "DV": [1.0], "PRED": [1.0], "CENS": [1]}), Band())


def test_individual_predictions_beat_typical_ones(truth, study):
    assert evaluate(truth, study, individual=True).upper.rmse < evaluate(truth, study).lower.rmse


@pytest.mark.parametrize(("unit", "day"), [("h", 24), ("min", 1440), ("day", 1)])
def test_boxes_span_a_day_in_any_time_unit(unit, day):
    times = day * np.array([-0.1, 0.1, 0.2, 0.3, 0.4, 0.5, 2.5])
    boxes = residuals_by_day(pd.DataFrame({"TIME": times, "DV": [0, 1, 2, 3, 4, 50, 0], "PRED": 0.0}), Units(time=unit))
    assert list(boxes.start) == [-day, 0, 2 * day]
    assert list(boxes.loc[1, ["levels", "low", "q1", "median", "q3", "high"]]) == [5, 1, 2, 3, 4, 4]
