import pytest
from benchmarks.simulated_studies import simulated_study, true_fit


@pytest.fixture(scope="session")
def study():
    return simulated_study(80)


@pytest.fixture(scope="session")
def truth():
    return true_fit()
