"""How the files beside this one were made. They stand for what users have saved, so never write them again."""

from pathlib import Path

import pandas as pd

import dcm_studio as dcm

data, folder, predictions = dcm.sample("warfarin"), Path(__file__).parent, {}
for preset in ("default", "paper"):
    fit = dcm.fit(dcm.DCM("1cmt-oral-lag", ["WT", "SEX"], preset=preset), data, epochs=20)
    fit.save(folder / f"{preset}.dcm")
    predictions[preset] = fit.predict(data).PRED[:20]
pd.DataFrame(predictions).to_csv(folder / "predictions.csv", index=False)
