import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from features import svd, tfidf
from features.encoders.text import term_splitter

SCRIPTS = {
    "chinese": ([chr(code) for code in range(0x4E00, 0x4E80)], "要求退款"),
    "japanese": ([chr(code) for code in range(0x3042, 0x3090)], "キャンセル"),
    "thai": ([chr(code) for code in range(0x0E01, 0x0E39)], "แย่มาก"),
    "dna": (list("ACGT"), "GATTACAG"),
    "host": (list("abcdefghijklmnopqrstuvwxyz"), "paypal"),
}


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("step", [tfidf, svd])
def test_text_without_spaces_keeps_its_signal(script, step):
    random, (alphabet, telltale) = np.random.default_rng(0), SCRIPTS[script]
    target, fit = random.integers(2, size=600), np.arange(600) < 400
    texts = [
        "".join([*random.choice(alphabet, 9), telltale * label, *random.choice(alphabet, 9)])
        for label in target
    ]
    found = step(pd.DataFrame({"text": texts}), text="text", fit=fit)
    model = LogisticRegression(C=100).fit(found[fit], target[fit])
    assert model.score(found[~fit], target[~fit]) > 0.9


def test_ordinary_text_is_split_into_words():
    texts = ["The delivery was late, again!", "Late delivery; the box was wet.", "a b_c 12"]
    expected = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 3)).build_analyzer()
    assert list(map(term_splitter(texts, "auto", 3), texts)) == list(map(expected, texts))


def test_the_split_can_be_chosen():
    assert term_splitter(["很好"], "words", 1)("很好") == ["很好"]
    assert {"c=o", "=", "("} <= set(term_splitter(["cc(c=o)"], "characters", 1)("cc(c=o)"))
    with pytest.raises(ValueError, match="unknown split"):
        term_splitter([], "letters", 1)
