import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_data_directory(tmp_path_factory):
    """Keep the app's own saves away from the real user's studies."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCM_STUDIO_HOME", str(tmp_path_factory.mktemp("home")))
        yield
