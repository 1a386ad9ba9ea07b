import pytest

from dcm_studio.kinetics import Structure


@pytest.fixture(params=["exact", "ode"])
def solver(request):
    return request.param


@pytest.fixture
def built(solver):
    return lambda name, **options: Structure(name, solver=solver, **options)
