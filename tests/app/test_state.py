import pytest

from dcm_studio.app.guide import advice, is_open
from dcm_studio.app.state import STEPS, StudioState
from dcm_studio.data import sample
from dcm_studio.fitting import hazendonk


@pytest.fixture(scope="module")
def data():
    return sample("theophylline")


def test_the_fit_and_its_patients_follow_the_current_run(data):
    state = StudioState(data=data)
    first = state.add_run(hazendonk(), data=data, held_out=tuple(data.ids[:2]))
    second = state.add_run(hazendonk(), data=data)
    assert (state.fit, state.train, state.held_out) == (second.fit, data, None)
    state.run = first
    assert (state.fit, state.train.ids, state.held_out.ids) == (first.fit, data.ids[2:], data.ids[:2])
    assert [run.name for run in state.runs] == ["Run 1", "Run 2"]


def test_results_outlive_a_rename_but_not_a_change_of_fit(data):
    state = StudioState(data=data, fit=hazendonk())
    state.results = {"validation": "kept"}
    state.replace_run(state.run, name="Mine")
    assert (state.run.name, state.results) == ("Mine", {"validation": "kept"})
    state.fit = hazendonk()
    assert (len(state.runs), state.results) == (2, {})


def test_deleting_the_current_run_falls_back_on_the_latest():
    state = StudioState(fit=hazendonk())
    first = state.run
    state.delete_run(state.add_run(hazendonk()))
    assert state.fit is first.fit
    state.delete_run(first)
    assert (state.fit, state.runs) == (None, ())


def test_other_data_keep_only_fits_from_elsewhere(data):
    state = StudioState(data=data)
    state.add_run(hazendonk(), data=data)
    outside = state.add_run(hazendonk(), "Published")
    state.open_data(other := sample("warfarin"))
    assert (state.runs, state.train, state.held_out) == ((outside,), None, other)


def test_a_saved_study_holds_the_training_under_way(data):
    state = StudioState(data=data)
    run = state.add_run(hazendonk(), data=data)
    state.unfinished = later = type(run)(run.name, hazendonk(), data)
    reopened = StudioState()
    reopened.restore(state.to_study())
    assert (reopened.runs, reopened.fit, reopened.data) == ((later,), later.fit, data)


def test_steps_open_as_they_become_useful(data):
    def open_steps(**values):
        return [step for step in STEPS if is_open(StudioState(**values), step)]

    assert open_steps() == ["Data", "Model"]
    assert open_steps(data=data) == ["Data", "Model", "Train"]
    assert open_steps(fit=hazendonk()) == ["Data", "Model", "Simulate", "Report"]
    assert open_steps(data=data, fit=hazendonk()) == list(STEPS)


def test_the_next_buttons_lead_through_every_step(data):
    state, visited = StudioState(data=data, fit=hazendonk(), data_page="read"), ["Data"]
    while step := advice(state).next_step:
        state.step = step
        visited.append(step)
    assert visited == list(STEPS)
