from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pipeline

LETTERS = list("abcdefghijklmnopqrstuvwxyz")


@pytest.mark.parametrize(
    ("form", "alphabet", "telltales"),
    [
        ("{}{}{}", [chr(code) for code in range(0x4E00, 0x5000)], ("很好", "退款")),
        ("{}{}{}", [chr(code) for code in range(0x0E01, 0x0E39)], ("ดีมาก", "แย่")),
        ("{}{}{}", list("ACGT"), ("CCGTTAG", "GATTACA")),
        ("https://{}{}.example/{}", LETTERS, ("news", "login")),
    ],
    ids=["chinese", "thai", "dna", "url"],
)
def test_text_without_spaces_keeps_its_signal(form, alphabet, telltales):
    random = np.random.default_rng(0)
    target = random.integers(2, size=800)
    pieces = ["".join(each) for each in random.choice(alphabet, (1600, 7))]
    texts = [form.format(pieces[n], telltales[y], pieces[~n]) for n, y in enumerate(target)]
    table = pd.DataFrame({"id": range(800), "body": texts, "x": random.random(800), "y": target})
    Path("given").mkdir()
    table[:600].to_csv("given/train.csv", index=False)
    table[600:].drop(columns="y").to_csv("given/test.csv", index=False)
    quick = ["model=gbt", "gbt.num_round=20", "gbt.eta=0.3", "cv.repeats=1", "n_jobs=1"]
    result = pipeline.run("auto", *quick, data_dir="given")
    assert roc_auc_score(target[600:], result.submission["y"]) > 0.95
