"""Does the default model recover a known truth? 20 simulated studies of 120 patients with six samples each."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
import simulated as sim

import dcm_studio as dcm

COVARIATES = ["WT", "AGE", "CRCL", "SEX"]
NOISE = [f"NOISE{i}" for i in range(5)]


def one_seed(seed):
    fits = []

    def fit(covariates=COVARIATES, study=None, **options):
        data = sim.dataset(seed, **(study or {}))
        fits.append(dcm.fit(dcm.DCM("2cmt", covariates, **options), data, progress=False))
        return fits[-1]

    def new(**study):
        return sim.study(1000 + seed, n=400, **study)

    plain, test = fit(), new()
    sd = plain.summary().set_index("parameter").omega
    truth = sim.typical(pd.DataFrame([plain.reference])).iloc[0]
    table = plain.summary().set_index("parameter")
    assay = fit(study={"assay": 0.66}, assay=["KIT"])
    figures = {
        "ω of CL over its truth": sd.CL / sim.OMEGA["CL"],
        "ω of V1 over its truth": sd.V1 / sim.OMEGA["V1"],
        "σ over its truth": plain.error.proportional / 0.15,
        "levels inside the 90% prediction interval": sim.coverage(plain, test),
        "typical values inside their 95% interval": truth.between(table.lower, table.upper).mean(),
        "assay factor (truth 0.66)": assay.parameters(pd.DataFrame([assay.reference | {"KIT": 1}])).ASSAY[0],
        "held-out error with five noise covariates, over without": sim.miss(fit(COVARIATES + NOISE), test, "DV")
        / sim.miss(plain, test, "DV"),
        "miss of the true curve, plain study": sim.miss(plain, test),
    }
    for truth, networks in ((sim.u_shaped, ("linear", "branches", "joint")), (sim.interacting, ("linear", "joint"))):
        for network in networks:
            trained = fit(study={"truth": truth}, network=network)
            figures[f"miss, {truth.__name__}, {network}"] = sim.miss(trained, new(truth=truth))
    study = {"truth": sim.not_allometric, "weights": (10, 120)}
    figures["miss, allometry false, allometric preset"] = sim.miss(fit(study=study, preset="allometric"), new(**study))
    figures["miss, allometry false, default"] = sim.miss(fit(study=study), new(**study))
    ends = fits[-1].parameters(pd.DataFrame([fits[-1].reference | {"WT": weight} for weight in (10, 120)]))
    figures |= {
        f"exponent of weight on {k} (truth 0)": np.log(ends[k][1] / ends[k][0]) / np.log(12) for k in ("Q", "V2")
    }
    return figures | {"share of fits converged": np.mean([each.converged for each in fits])}


def main(seeds=20):
    table = pd.DataFrame(map(one_seed, range(seeds)))
    print(table.agg(["median", "mean", "min", "max"]).T.round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
