from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def real_data():
    """A function from a data set's name to its folder. It skips the test where there is none."""

    def folder(name):
        if not (SHARED_DATA / name).is_dir():
            pytest.skip(f"the {name} files are not in {SHARED_DATA}")
        return SHARED_DATA / name

    return folder


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory, and no Kaggle account, so that nothing is ever downloaded."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("HOME", "USERPROFILE", "KAGGLE_CONFIG_DIR", "KAGGLEHUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in ("KAGGLE_API_TOKEN", "KAGGLE_USERNAME", "KAGGLE_KEY"):
        monkeypatch.delenv(name, raising=False)
    return folder
