from types import SimpleNamespace

import pytest
from ward_data import ward_csv

import dcm_studio as dcm
from dcm_studio.dosing import Scenario


@pytest.fixture(scope="package")
def ward(tmp_path_factory):
    """A finished piece of work on a file with IDs, dates and unused columns."""
    path = tmp_path_factory.mktemp("ward") / "icu-export-confidential.csv"
    path.write_bytes(ward_csv())
    units = dcm.Units(amount="mg", concentration="mg/L", time="h")
    data = dcm.read(path, units=units, where="ID != MRN7711", categorical=["POSTCODE"])
    train, held_out = data.split(0.25, seed=3)
    model = dcm.DCM("1cmt", ["WT", "GROUP"], {"V1": 35}, parameters={"V1": dcm.Parameter(covariates=("WT",))})
    fit = dcm.fit(model, train, seed=3, progress=False)
    batch = {"folds": 2, "jobs": 1, "progress": False}
    results = {
        "validation": dcm.cross_validate(model, data, **batch),
        "covariates": dcm.screen_covariates(model, data, ["WARDNAME"], **batch),
    }
    scenarios = [Scenario.of(fit, data["MRN7703"], name="Carry on", target=dcm.Target(trough=2))]
    options = {"held_out": held_out, "scenarios": scenarios, "results": results}
    return SimpleNamespace(path=path, data=data, train=train, model=model, fit=fit, options=options, **options)
