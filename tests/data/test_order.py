import pytest
from tables import events, load, noticed, refusal


def order(data):
    return events(data, "TIME", "EVID", "LINE")


def test_rows_at_one_time_act_in_file_order():
    data = load("ID,TIME,AMT,DV / 1,0,5,. / 1,8,.,1 / 1,8,5,. / 1,8,.,6")
    assert order(data) == [(0, 1, 2), (8, 0, 3), (8, 1, 4), (8, 0, 5)]
    assert noticed(data, "taken after it") == [5]


def test_a_level_on_a_dose_row_is_a_trough_unless_it_is_a_placeholder():
    data = load("ID,TIME,AMT,DV / 1,0,5,0 / 1,8,5,1.5 / 1,9,0,0")
    assert events(data) == [(0, 1, 5, None), (8, 0, 0, 1.5), (8, 1, 5, None), (9, 0, 0, 0)]
    assert (noticed(data, "placeholder"), noticed(data, "just before")) == ([2], [3])


@pytest.mark.parametrize("column", ["EVID", "MDV"])
def test_a_level_on_a_declared_dose_row_is_ignored(column):
    data = load(f"ID,TIME,AMT,DV,{column} / 1,0,5,7,1 / 1,1,0,2,0")
    assert events(data) == [(0, 1, 5, None), (1, 0, 0, 2)]
    assert noticed(data, "DV was ignored") == [2]


def test_mdv_means_no_dose_and_keeps_the_covariates():
    data = load("ID,TIME,AMT,DV,MDV,WT / 1,0,5,.,1,3 / 1,1,.,9,1,4 / 1,2,.,2,0,.")
    assert events(data) == [(0, 1, 5, None), (1, 0, 0, None), (2, 0, 0, 2)]
    assert data.covariates.WT.tolist() == [3, 4, 4]


def test_a_level_at_an_implied_dose_gets_a_notice():
    data = load("ID,TIME,AMT,DV,ADDL,II / 1,0.1,5,.,2,0.1 / 1,0.3,.,1,.,. / 1,0.4,.,1,.,.")
    assert noticed(data, "ADDL dose") == [3]


@pytest.mark.parametrize(
    "rows",
    [
        "1,0,5,. / 1,8,5,. / 1,2,.,3 / 1,8,.,1",
        "1,0,5,. / 1,8,5,. / 1,8,.,1 / 1,2,.,3",
        "1,0,5,. / 1,2,.,3 / 1,8,5,. / 2,0,5,. / 1,8,.,1",
        "1,2,.,3 / 1,8,.,1 / 1,0,5,. / 1,8,5,.",
    ],
)
def test_samples_out_of_place_are_put_in_order_and_ties_become_troughs(rows):
    data = load(f"ID,TIME,AMT,DV / {rows}")
    assert events(data["1"]) == [(0, 1, 5, None), (2, 0, 0, 3), (8, 0, 0, 1), (8, 1, 5, None)]
    assert len(noticed(data, "trough")) == 1


def test_disorder_in_one_subject_or_another_endpoint_leaves_a_peak_alone():
    data = load(
        "ID,TIME,AMT,DV,DVID / 1,0,5,.,. / 1,0,.,4,1 / 1,9,.,80,2 / 1,3,.,2,1 / 2,0,5,.,. / 2,2,.,1,1 / 2,1,.,2,1",
        endpoint=1,
    )
    assert order(data["1"]) == [(0, 1, 2), (0, 0, 3), (3, 0, 5), (9, 2, 4)]


def test_a_dose_back_in_time_is_refused_once():
    (problem,) = refusal("ID,TIME,AMT,DV / 1,0,5,. / 1,48,.,1 / 1,0,5,. / 1,12,5,. / 1,13,.,4").audit.problems
    assert problem.lines == (4,) and "EVID 4" in problem.rule


def test_a_reset_may_restart_the_clock():
    data = load(
        "ID,TIME,AMT,DV,EVID / 1,0,5,.,1 / 1,9,.,1,0 / 1,0,5,.,4 / 1,2,.,3,0 / 1,1,.,4,0 / 1,0,.,.,3 / 1,1,5,.,1"
    )
    assert order(data) == [(0, 1, 2), (9, 0, 3), (0, 4, 4), (1, 0, 6), (2, 0, 5), (0, 3, 7), (1, 1, 8)]
    assert data.periods.tolist() == [0, 0, 1, 1, 1, 2, 2]


def test_a_sample_that_moves_above_a_reset_gets_a_reset_of_its_own():
    data = load("ID,TIME,AMT,DV,EVID / 1,0,5,.,1 / 1,9,.,1,0 / 1,0,5,.,4 / 1,-1,.,0,0")
    assert order(data) == [(0, 1, 2), (9, 0, 3), (-1, 3, 5), (-1, 0, 5), (0, 4, 4)]


def test_an_occasion_resets_only_where_time_goes_back():
    data = load("ID,TIME,AMT,DV,OCC / 1,0,5,.,1 / 1,9,.,1,. / 1,12,5,.,2 / 1,0,5,.,3 / 1,1,.,4,3")
    assert order(data) == [(0, 1, 2), (9, 0, 3), (12, 1, 4), (0, 3, 5), (0, 1, 5), (1, 0, 6)]
    assert noticed(data, "was reset") == [5]


def test_samples_listed_after_all_occasions_go_to_their_own():
    data = load("ID,TIME,AMT,DV,OCC / 1,0,5,.,1 / 1,0,7,.,2 / 1,1,.,4,1 / 1,9,.,1,1 / 1,1,.,6,2")
    assert order(data) == [(0, 1, 2), (1, 0, 4), (9, 0, 5), (0, 3, 3), (0, 1, 3), (1, 0, 6)]


def test_a_sample_listed_apart_from_several_periods_is_refused():
    error = refusal("ID,TIME,AMT,DV,EVID / 1,0,5,.,1 / 1,12,5,.,1 / 1,0,5,.,4 / 2,0,5,.,1 / 1,1,.,4,0")
    assert "line 6" in str(error) and "no clear period" in str(error)


def test_a_crossover_listed_period_by_period_keeps_its_order():
    data = load("ID,TIME,AMT,DV,EVID / 1,0,5,.,1 / 1,9,.,1,0 / 2,0,5,.,1 / 1,0,5,.,4 / 1,0,.,6,0")
    assert order(data["1"]) == [(0, 1, 2), (9, 0, 3), (0, 4, 5), (0, 0, 6)]


def test_copies_gaps_and_early_levels_are_pointed_out():
    data = load("ID,TIME,AMT,DV / 1,-1,.,2 / 1,0,5,. / 1,0,5,. / 1,1,.,3 / 1,1,.,3 / 2,0,5,. / 3,1,.,1")
    found = [
        noticed(data, words)
        for words in ("before the subject's first dose", "same dose", "same level", "no level", "no dose")
    ]
    assert found == [[2], [4], [6], [7], [8]]
    assert data.counts() == {"subjects": 3, "observations": 4, "censored": 0, "doses": 3}
