import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import dcm_studio as dcm
from dcm_studio.report import to_csv, write_tables
from dcm_studio.report.tables import to_xlsx

FORMULAS = [
    "=1+1",
    "+1+1",
    "-1+1",
    "@SUM(A1)",
    " =1+1",
    "\t=1+1",
    "a;=1+1",
    "a\n=1+1",
    "{=1+1}",
    "http://example.invalid",
]


@pytest.fixture
def hostile():
    return pd.DataFrame({"=HEAD()": FORMULAS, "label": pd.Categorical(FORMULAS), "number": -1.5})


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_csv_cell_starts_a_formula_whatever_separator_the_spreadsheet_expects(hostile, separator):
    rows = csv.reader(io.StringIO(to_csv(hostile).decode("utf-8-sig"), newline=""), delimiter=separator)
    cells = [cell.strip() for row in rows for cell in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@")) and cell != "-1.5"] == []


def test_negative_numbers_stay_numbers_in_csv(hostile):
    assert (pd.read_csv(io.BytesIO(to_csv(hostile))).number == -1.5).all()


def test_xlsx_keeps_text_as_it_is_and_as_text(hostile):
    sheet = openpyxl.load_workbook(io.BytesIO(to_xlsx({"table": hostile}))).active
    assert [cell.value for cell in sheet["A"]] == ["=HEAD()", *FORMULAS]
    assert {(cell.data_type, cell.hyperlink) for cell in (*sheet["A"], *sheet["B"])} == {("s", None)}
    assert sheet["C2"].value == -1.5


def test_the_tables_hold_the_models_numbers(tmp_path):
    fit = dcm.published("1cmt", {"CL": 2, "V1": 10}, error={"additive": 0.5})
    data = dcm.read(pd.DataFrame({"ID": "=7", "TIME": [0, 1, 5], "AMT": [100, None, None], "DV": [None, 8, 4]}))
    for name in ("tables.xlsx", "predictions.csv"):
        write_tables(fit, data, tmp_path / name)
    sheets, text = (
        pd.read_excel(tmp_path / "tables.xlsx", None, engine="openpyxl"),
        pd.read_csv(tmp_path / "predictions.csv"),
    )
    for table in (sheets["predictions"], text):
        np.testing.assert_allclose(table.PRED, 10 * np.exp(-0.2 * np.array([1, 5])))
    estimates = sheets["parameters"].set_index("parameter").estimate.to_dict()
    assert estimates == pytest.approx({"CL": 2, "V1": 10, "t½": 5 * np.log(2), "σ additive": 0.5})
    assert (sheets["patients"].ID[0], text.ID[0]) == ("=7", "'=7")


def test_an_unknown_file_type_is_refused(tmp_path):
    with pytest.raises(dcm.DCMError, match=r"Choose from \.csv, \.xlsx"):
        write_tables(dcm.hazendonk(), None, tmp_path / "tables.xls")
