import io

import pandas as pd
import pytest

from dcm_studio.app import DataView
from dcm_studio.data import sample
from dcm_studio.fitting import hazendonk

HEADER = "ID,TIME,AMT,DV,DVID,AGE\n"
TWO_ENDPOINTS = (HEADER + "1,0,100,.,1,30\n1,1,.,4,1,30\n1,1,.,40,2,30\n2,0,100,.,1,12\n2,1,.,5,1,12\n").encode()


def opened(content, view=None, name="study.csv"):
    view = view or DataView()
    view.open_file(name, content)
    view.worker.wait()
    return view


def choose(view, field, value):
    field.value = value
    view.worker.wait()


@pytest.fixture
def view():
    view = opened(TWO_ENDPOINTS)
    choose(view, view.details.options.fields["endpoint"], "1")
    return view


def test_a_question_keeps_the_study_until_it_is_answered():
    view = DataView(data=(before := sample("theophylline")))
    run = view.state.add_run(hazendonk(), data=before)
    endpoint = opened(TWO_ENDPOINTS, view).details.options.fields["endpoint"]
    assert (view.state.data, view.state.runs, view.state.data_page) == (before, (run,), "unread")
    assert endpoint.error_state
    choose(view, endpoint, "2")
    assert view.state.data.observations.DV.tolist() == [40]
    assert (view.state.runs, view.state.data_page, endpoint.error_state) == ((), "read", False)


def test_a_click_on_a_problem_shows_its_row():
    audit = opened((HEADER + "1,0,100,.,1,30\n1,1,.,4,1,30\n7,0,-500,.,1,30\n").encode()).details.audit
    assert audit.findings.items[0]["label"].startswith("line 4 (ID 7)")
    audit.findings.active = 0
    assert audit.rows.selected_dataframe.AMT.tolist() == ["-500"]


def test_options_add_up_and_keep_the_runs(view):
    options = view.details.options
    run = view.state.add_run(hazendonk(), data=view.state.data)
    choose(view, options.units["amount"], "mg")
    choose(view, options.units["concentration"], "ng/mL")
    choose(view, options.fields["where"], "AGE >= 18")
    data = view.state.data
    assert (data.ids, data.observations.DV.tolist(), data.units.scale) == (["1"], [4], 1000)
    assert view.state.runs == (run,)


def test_a_bad_option_changes_nothing_and_can_be_mended(view):
    before, where = view.state.data, view.details.options.fields["where"]
    choose(view, where, "HEIGHT > 3")
    assert (view.state.data, view.state.data_page) == (before, "unread")
    choose(view, where, "AGE < 18")
    assert view.state.data.ids == ["2"]


def test_a_role_can_be_given_to_any_column():
    view = opened(b"ID,TIME,AMT,Spiegel\n1,0,100,.\n1,1,.,4\n")
    assert view.state.data is None
    choose(view, view.details.options.roles["DV"], "Spiegel")
    assert view.state.data.observations.DV.tolist() == [4]


def test_another_sheet_can_be_picked():
    with pd.ExcelWriter(content := io.BytesIO(), engine="xlsxwriter") as book:
        for sheet, level in {"A": 4, "B": 9}.items():
            rows = {"ID": [1, 1], "TIME": [0, 1], "AMT": [100, None], "DV": [None, level]}
            pd.DataFrame(rows).to_excel(book, sheet_name=sheet, index=False)
    view = opened(content.getvalue(), name="book.xlsx")
    choose(view, view.details.options.fields["sheet"], "B")
    assert view.state.data.observations.DV.tolist() == [9]


@pytest.mark.parametrize("content", [b"", b"\x00\xff\x13" * 50, b"PK\x03\x04broken"])
def test_a_file_that_is_no_table_is_explained(content):
    view = opened(content)
    assert (view.state.data, view.state.message) == (None, None)
    assert view.details.audit.findings.items[0]["color"] == "error"
