from pathlib import Path

import numpy as np
import pandas as pd

import pipeline
from pipeline.config import compose
from pipeline.models.specs import choose_models
from pipeline.resolve import resolve


def test_models_are_the_same_under_auto_as_in_the_config_of_init():
    table = pd.DataFrame(np.random.default_rng(0).random((4000, 3)), columns=["a", "b", "y"])
    Path("given").mkdir()
    table[50:].to_csv("given/train.csv", index=False)
    table[:50].drop(columns="y").to_csv("given/test.csv", index=False)
    pipeline.run("auto", "command=init", data_dir="given")
    for choice in (
        "preset=quick",
        "preset=standard",
        "preset=best",
        "model=gbt",
        "model=[gbt,linear]",
    ):
        auto, written = (
            choose_models(resolve(compose([f"competition={name}", "data_dir=given", choice])))
            for name in ("auto", "given")
        )
        assert auto == written, choice
