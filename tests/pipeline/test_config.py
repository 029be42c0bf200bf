from dataclasses import fields
from pathlib import Path

import pytest

from pipeline import UserError
from pipeline.api import Keys
from pipeline.audit import leak_tests
from pipeline.config import PendingConfig, compose
from pipeline.models.specs import choose_models
from pipeline.settings import Settings


def model_params(settings, name):
    return choose_models(settings)[name].params


def test_default_is_the_standard_preset_on_flights():
    settings = compose()
    assert (settings.competition.name, settings.cv.scheme) == ("flights", "forward")
    assert settings.preset.name == "standard" and "gbt" in choose_models(settings)


def test_model_gbt_keeps_the_competitions_parameters():
    chosen = model_params(compose(["competition=otto", "model=gbt"]), "gbt")
    assert chosen == model_params(compose(["competition=otto"]), "gbt")
    assert chosen["max_depth"] != compose().gbt["max_depth"]
    assert chosen["objective"] == "multi:softprob"


def test_device_reaches_the_engine():
    assert model_params(compose(["device=cuda"]), "gbt")["device"] == "cuda"
    assert model_params(compose(["device=cuda", "gbt.device=cpu"]), "gbt")["device"] == "cpu"


def test_engine_parameters_need_no_plus():
    overrides = ["gbt.alpha=2", "gbt.eta=0.5", "gbt.max_depth=null", "seed=7", "n_jobs=1"]
    params = model_params(compose(overrides), "gbt")
    assert params.items() >= {"alpha": 2, "eta": 0.5, "seed": 7, "n_jobs": 1}.items()
    assert "max_depth" not in params


def test_a_models_own_parameters_come_last():
    settings = compose(["model=[gbt,gbt_shallow]", "gbt.max_depth=9"])
    assert [model_params(settings, name)["max_depth"] for name in settings.model] == [9, 4]


@pytest.mark.parametrize("text", ["a b,c=d", "données (1)", "it's", "C:\\new\\", "${seed}", "007"])
def test_python_text_stays_text(text):
    assert compose(values={"data_dir": text}).data_dir == text


def test_python_values():
    values = {"data_dir": Path("x"), "gbt": {"alpha": 1e-9}, "competition": {"drop": ["a b"]}}
    settings = compose(values=values)
    assert (settings.data_dir, settings.gbt["alpha"]) == ("x", 1e-9)
    assert settings.competition.drop == ["a b"]


def test_python_mappings_inside_lists():
    levels = [[{"learner": "ridge"}], {"learner": "ridge"}]
    assert compose(["blend=stack"], {"blend": {"levels": levels}}).blend.levels == levels


def test_the_keywords_of_run_are_the_keys_of_the_config():
    assert {*Keys.__annotations__, "command"} == {"config_dir", *(f.name for f in fields(Settings))}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("competition=oto", "no 'oto'. Did you mean 'otto'"),
        ("cv=foward", "Did you mean 'forward'"),
        ("competiton=otto", "Did you mean 'competition'"),
        ("metric=auc", "Did you mean 'competition.metric'"),
        ("sead=1", "sead: there is no such key. Did you mean 'seed'"),
        ("+sead=1", "sead"),
        ("competition.metrc=auc", "Did you mean 'competition.metric'"),
        ("seed=x", "seed.*'x'"),
        ("seed=-1", "seed: must be"),
        ("n_jobs=0", "n_jobs: must be"),
        ("cv.n_folds=0", "at least 1"),
        ("data=syntetic", "Did you mean 'synthetic'"),
        ("data=synthetic", "no synthetic stand-in"),
        ("otto", "key=value"),
    ],
)
def test_mistakes_are_short(override, message):
    with pytest.raises(UserError, match=message) as error:
        compose([override])
    assert len(str(error.value)) < 200


@pytest.mark.parametrize(
    ("text", "message"),
    [("competition: {name: mine}", "competition.task: it is not set"), ("a: [", "mine.yaml")],
)
def test_mistakes_in_a_users_config(workdir, text, message):
    (workdir / "competition").mkdir()
    (workdir / "competition" / "mine.yaml").write_text(f"# @package _global_\n{text}\n")
    with pytest.raises(UserError, match=message):
        compose(["competition=mine"], config_dir=workdir)


def test_the_working_directorys_configs_come_first_unless_a_folder_is_named(shop, workdir):
    folder = workdir / "configs" / "competition"
    (folder / "otto.yaml").write_text((folder / "shop.yaml").read_text())
    assert compose(["competition=otto"]).competition.name == "shop"
    assert compose(["competition=otto"], config_dir=shop).competition.name == "otto"
    (workdir / "configs" / "config.yaml").write_text("of: another program")
    assert compose(["competition=shop"]).competition.name == "shop"


def test_composing_auto_reads_no_data_but_checks_its_keys():
    config = compose(["competition=auto", "data_dir=nowhere", "competition.metric=auc"])
    assert isinstance(config, PendingConfig)
    assert config.given == {"data_dir": "nowhere", "competition": {"metric": "auc"}}
    with pytest.raises(UserError, match="Did you mean 'seed'"):
        compose(["competition=auto", "data_dir=nowhere", "+sead=1"])


def test_leak_tests_work_out_what_auto_left_open(shop):
    findings = leak_tests(compose(["competition=auto", "data_dir=data/shop"]))
    assert findings and "failed" not in {finding.status for finding in findings}
