from xml.etree import ElementTree

import pytest

from dcm_studio.kinetics import ODEModel, Structure
from dcm_studio.plots.diagram import diagram


def words(structure):
    return " ".join(ElementTree.fromstring(diagram(structure)).itertext()).replace(",", " ").replace("/", " ").split()


@pytest.mark.parametrize("name", ["1cmt", "2cmt-oral-lag", "3cmt-oral-zero-transit-mm", "2cmt-zero"])
def test_every_parameter_is_drawn(name):
    structure = Structure(name, extra=("F1", "BASE", "D2") if "oral" in name else ())
    assert set(structure.parameters) <= set(words(structure))


def test_the_names_in_an_own_model_stay_text():
    state = "<script>"
    model = ODEModel('"><b>', [state], {"K": 1}, lambda a, p: {state: -p.K}, lambda a, p: getattr(a, state))
    assert state in words(model)
