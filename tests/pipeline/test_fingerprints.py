import shutil

import pytest

from pipeline.cache import fingerprints
from pipeline.user_code.modules import ROOT, is_users_file


@pytest.mark.parametrize("package", ["boosting", "features", "pipeline"])
def test_an_edit_anywhere_in_foldwise_changes_every_key(package, tmp_path, monkeypatch):
    for each in ("boosting", "features", "pipeline"):
        shutil.copytree(ROOT / each, tmp_path / each, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(fingerprints, "ROOT", tmp_path)
    uncached = fingerprints.own_code.__wrapped__
    before = uncached()
    max((tmp_path / package).rglob("*.py"), key=lambda path: len(path.parts)).write_text("edit")
    assert uncached() != before
    shutil.rmtree(tmp_path / package)
    with pytest.raises(FileNotFoundError, match=package):
        uncached()


def test_our_own_files_are_not_taken_for_the_users():
    assert not is_users_file(fingerprints.__file__)
    assert is_users_file(__file__)
