import pytest

from tests.stores import mmd_job


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def job(tmp_path, rng):
    return mmd_job(tmp_path, *rng.normal(size=(2, 3000, 4)), kernel={"bandwidth": 1.0})
