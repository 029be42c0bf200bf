from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.config import compose
from pipeline.models.specs import choose_models, preset_blend
from pipeline.models.stage import suitable_models

OWN = """\
features:
  double: {step: derive, args: {columns: {double: 2 * weight}}}
  half: {step: derive, args: {columns: {half: weight / 2}}}
presets:
  best:
    without: [half]
    blend: {method: geometric}
    models:
      wide: {like: neural_net, params: {layers: [8]}, groups: [columns, half], seeds: 2}
"""


@pytest.fixture
def settings(shop, workdir):
    path = workdir / "configs" / "competition" / "shop.yaml"
    path.write_text(path.read_text() + OWN)
    return lambda *overrides: compose(["competition=shop", *overrides], config_dir="configs")


@pytest.mark.parametrize("preset", ["quick", "standard", "best"])
def test_every_preset_has_a_gbt_that_follows_its_keys(settings, preset):
    specs = choose_models(settings(f"preset={preset}", "gbt.max_depth=7"))
    assert specs["gbt"].params["max_depth"] == 7
    assert list(choose_models(settings(f"preset={preset}", "model=[linear,dart]"))) == [
        "linear",
        "dart",
    ]


def test_a_competition_replaces_a_preset(settings):
    specs = choose_models(best := settings("preset=best"))
    groups = {name: spec.groups for name, spec in specs.items()}
    assert groups == {"gbt": ["columns", "double"], "wide": ["columns", "half"]}
    assert (specs["wide"].params["layers"], specs["wide"].params["dropout"]) == ([8], 0.1)
    assert (preset_blend(best), preset_blend(settings())) == ({"method": "geometric"}, {})
    assert choose_models(settings("preset=best", "without=[half]"))["wide"].groups == ["columns"]


def test_one_member_is_changed_added_or_dropped(settings):
    changes = ["wide.params.epochs=3", "more.like=forest"]
    specs = choose_models(settings("preset=best", *(f"++preset.change.{c}" for c in changes)))
    assert list(specs) == ["gbt", "wide", "more"]
    assert (specs["wide"].params["layers"], specs["wide"].params["epochs"]) == ([8], 3)
    fewer = choose_models(settings("++preset.change.kernel=null"))
    assert set(choose_models(settings())) - set(fewer) == {"kernel"}


@pytest.mark.parametrize("key", ["competition.base_margin=weight", "gbt.monotone_constraints.a=1"])
def test_members_that_cannot_serve_are_left_out(settings, key):
    specs = choose_models(settings(key))
    assert "gbt" in specs and {spec.learner.name for spec in specs.values()} == {"boosting"}


def test_members_that_do_not_suit_the_table_are_left_out(toy):
    more = [
        "++preset.change.extra_trees={most_rows:50000}",
        "++preset.change.neighbours={most_rows:50000,most_columns:200}",
    ]
    specs = choose_models(compose(["competition.task=regression", "preset=best", *more]))
    specs = {name: replace(spec, groups=["columns"]) for name, spec in specs.items()}

    def left_out(rows, columns=1, **competition):
        table = pd.DataFrame(np.ones((rows, columns))).add_prefix("x")
        table = table.assign(y=np.arange(rows), w=2.0)
        data = toy(table, table[:0].assign(id=0), competition=competition).dataset(["columns"])
        return set(specs) - set(suitable_models(specs, data))

    assert left_out(100) == set()
    assert left_out(20) == left_out(100, 300) == left_out(100, weight="w") == {"neighbours"}
    assert left_out(110_000) == {"neighbours", "extra_trees"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("presets.bets.without=[half]", "Did you mean 'best'"),
        ("presets.standard.witout=[half]", "Did you mean 'without'"),
        ("presets.standard.without=half", "without must be a list"),
        ("presets.standard.without=[halve]", "Did you mean 'half'"),
        ("++preset.change.liner.params.C=1", "Did you mean 'linear'"),
        ("++preset.change.linear.seed=2", "Model linear: .* Did you mean 'seeds'"),
        ("++preset.change.gbt=null", "Every preset has gbt"),
    ],
)
def test_mistakes(settings, override, message):
    with pytest.raises(UserError, match=message):
        choose_models(settings(override))


def test_each_model_takes_the_shared_parameters_that_act_on_it(settings):
    shared = "gbt.max_depth=3", "gbt.rate_drop=0.1", "gbt.smoothing=2", "gbt.max_bin=32"
    specs = choose_models(settings("model=[gbt,gblinear,additive]", *shared))
    keys = {"max_depth", "rate_drop", "smoothing", "max_bin"}
    assert [keys & set(each.params) for each in specs.values()] == [
        {"max_depth", "rate_drop", "max_bin"},
        set(),
        {"max_bin"},
    ]
    assert (
        "max_depth"
        not in choose_models(settings("model=gbt_shallow", "gbt.booster=gblinear"))[
            "gbt_shallow"
        ].params
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gbt.quantile_alpha=0.9"], "gbt.quantile_alpha=0.9 would have no effect"),
        (["model=gblinear", "gbt.rate_drop=0.1"], "gbt.rate_drop=0.1 would have no effect"),
        (["model=gblinear", "+model.gblinear.params.max_depth=3"], "max_depth=3 needs"),
    ],
)
def test_a_parameter_that_no_model_can_use_is_refused(settings, words, message):
    with pytest.raises(UserError, match=message):
        choose_models(settings(*words))


def test_the_default_space_has_the_parameters_of_a_models_kind_of_tree(settings):
    def space(*words):
        spec = choose_models(settings("model=gbt", *words))["gbt"]
        return spec.learner.default_space(spec)

    varied = space("gbt.grow_policy=symmetric", "gbt.linear_tree=true", "gbt.cat_smooth=5")
    assert set(varied) - set(space()) == {"linear_lambda", "cat_smooth"}
    assert varied["max_depth"]["high"] <= 16 < space()["max_depth"]["high"]
