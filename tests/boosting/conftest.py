import pytest


@pytest.fixture
def many_cores(monkeypatch):
    """Lets `nthread` exceed this machine's cores."""
    monkeypatch.setattr("boosting.threads._cores", lambda: 16)
