from unittest.mock import create_autospec

import kagglehub
import pytest
from kagglehub.exceptions import KaggleApiHTTPError, UnauthenticatedError

from pipeline import UserError
from pipeline.config import compose
from pipeline.data.load import load_tables


@pytest.fixture
def kaggle(monkeypatch):
    mock = create_autospec(kagglehub.competition_download)
    monkeypatch.setattr(kagglehub, "competition_download", mock)
    return mock


def load(*overrides):
    overrides = ["competition=shop", "competition.kaggle=shop-2015", *overrides]
    return load_tables(compose(overrides, config_dir="configs"))


def test_missing_data_is_downloaded(shop, kaggle):
    kaggle.return_value = str(shop)
    assert len(load("data_dir=empty").train) == 180
    kaggle.assert_called_once_with("shop-2015")


def test_a_users_files_are_never_mixed_with_kaggles(shop, kaggle):
    load()
    (shop / "test.csv").unlink()
    with pytest.raises(UserError, match=r"needs test\.csv in"):
        load()
    kaggle.assert_not_called()


@pytest.mark.parametrize(
    ("error", "message"),
    [(UnauthenticatedError(), "KAGGLE_API_TOKEN"), (KaggleApiHTTPError("the rules"), "the rules")],
)
def test_a_failed_download_says_which_files_go_where(shop, workdir, kaggle, error, message):
    kaggle.side_effect = error
    with pytest.raises(UserError, match=message) as raised:
        load("data_dir=empty")
    assert f"train.csv, test.csv, sample_submission.csv in {workdir / 'empty'}" in str(raised.value)


def test_without_kagglehub(shop, monkeypatch):
    monkeypatch.setattr("pipeline.data.load.find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install kagglehub"):
        load("data_dir=empty")
