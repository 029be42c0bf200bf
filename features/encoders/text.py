"""The terms of a text: its words, and runs of characters where words would lose what it says."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, get_args

import numpy as np

from features._core.arguments import one_of

# Scripts without spaces between words, or whose vowel signs `\w` takes for the end of one:
# those of India and South-East Asia, Khmer, kana and Chinese characters.
UNSPACED = "[\u0900-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f]"

Split = Literal["auto", "words", "characters"]

_WORD = re.compile(r"\w+")  # Single characters count, as they do in lists of codes.
_SAMPLED = 2000
_LONG_WORD = 7
_DISTINCT_RUNS = 4000  # that the longest runs should be able to tell apart
_LONGEST_RUN = 6


def term_splitter(texts: Sequence[str], split: str, ngrams: int) -> Callable[[str], list[str]]:
    """What lists a text's terms. `texts` are the distinct ones to learn from.

    >>> term_splitter(["a red car"], "auto", 2)("Red car")
    ['red', 'car', 'red car']
    >>> term_splitter(["很好"], "auto", 1)("很好")
    ['很', '好', '很好']
    """
    one_of("split", split, get_args(Split))
    sample = [text.lower() for text in texts[:: max(1, len(texts) // _SAMPLED)]]
    by_characters = split == "characters" or (split == "auto" and _lacks_words(sample))
    longest = _longest_run(sample) if by_characters else 0

    def terms(text: str) -> list[str]:
        words = _WORD.findall(text := text.lower())
        found = [word for word in words if len(word) > longest]  # A shorter one is a run.
        for size in range(2, ngrams + 1):
            found += [" ".join(words[at : at + size]) for at in range(len(words) - size + 1)]
        for chunk in text.split() if longest else []:
            for size in range(1, longest + 1):
                found += [chunk[at : at + size] for at in range(len(chunk) - size + 1)]
        return found

    return terms


def _lacks_words(texts: list[str]) -> bool:
    """Whether much of the text is in a script without spaces, or in long words seen only once."""
    counts = Counter(word for text in texts for word in _WORD.findall(text))
    letters = sum(len(word) * count for word, count in counts.items())
    lone = sum(len(word) for word, count in counts.items() if count == 1 and word[_LONG_WORD - 1 :])
    return len(re.findall(UNSPACED, "".join(texts))) > letters / 20 or lone > letters / 3


def _longest_run(texts: list[str]) -> int:
    """The smaller the alphabet, the longer: 6 for DNA, 3 for letters, 2 for Chinese."""
    counts = np.array([*Counter("".join("".join(texts).split())).values()] or [1])
    shares = counts / counts.sum()
    entropy = max(float(-(shares * np.log(shares)).sum()), 0.1)
    return int(np.clip(np.ceil(np.log(_DISTINCT_RUNS) / entropy), 2, _LONGEST_RUN))
