"""Tables to checked patients: reading, column roles, doses and regimens, audit and units."""

from dcm_studio.data.audit import Audit, DataError, Finding
from dcm_studio.data.dataset import Dataset
from dcm_studio.data.patients import patient
from dcm_studio.data.reader import read
from dcm_studio.data.regimen import Dose, Regimen, bolus, infusion
from dcm_studio.data.samples import SAMPLES, Sample, sample
from dcm_studio.data.units import Units

__all__ = [
    "SAMPLES",
    "Audit",
    "DataError",
    "Dataset",
    "Dose",
    "Finding",
    "Regimen",
    "Sample",
    "Units",
    "bolus",
    "infusion",
    "patient",
    "read",
    "sample",
]
