"""Features of the main table's own columns, and the columns that models do without."""

from collections import Counter

from features.encoders.text import term_splitter
from pipeline.auto.columns.categories import add_categories, add_orders, split_compounds
from pipeline.auto.columns.dates import add_dates, add_trend
from pipeline.auto.columns.unused import drop_unused, find_unused
from pipeline.auto.main_table import MainTable
from pipeline.data.sql import quoted
from pipeline.data.values import evenly
from pipeline.errors import listing
from pipeline.settings.features import Step


def add_encodings(main: MainTable) -> None:
    split_compounds(main)
    find_unused(main)
    add_trend(main)
    add_dates(main)
    add_orders(main)
    _add_text(main)
    add_categories(main)
    _add_row_statistics(main)
    drop_unused(main)


def _add_text(main: MainTable) -> None:
    steps, texts = [], main.of_kind("text")
    for name in texts:
        share = main.width // len(texts)
        sizes = {
            main.free_name(f"{name}_length"): f"length({quoted(name)})",
            main.free_name(f"{name}_words"): f"len(string_split({quoted(name)}, ' '))",
        }
        steps.append(Step("derive", {"columns": sizes}))
        main.unused[name] = "models get its words"
        probes = main.train[name].dropna().iloc[:2000].astype("str").tolist()
        terms = term_splitter(list(dict.fromkeys(probes)), "auto", 1)
        counts = Counter(term for text in probes for term in set(terms(text)))
        common = sum(count >= 10 for count in counts.values())
        if common >= 4:
            args = {"text": name, "max_features": max(share * 3 // 4, 8), "min_count": 5}
            steps.append(main.pooled("tfidf", args))
        if common > share // 2:
            args = {"text": name, "components": min(max(share // 4, 2), 32, common // 2)}
            steps.append(main.pooled("svd", args))
    main.config.add_features("text", steps, f"lengths and words of {listing(texts)}")


def _add_row_statistics(main: MainTable) -> None:
    """Of a block of counts, whose total and spread a tree cannot add up."""
    table = evenly(main.train, 5000)
    counts = [
        name
        for name in main.of_kind("number")
        if table[name].dtype.kind in "iu" and main.kinds[name].n_unique > 2
        if table[name].min() == 0 and (table[name] == 0).mean() > 0.3
    ]
    if len(counts) >= max(10, 0.7 * len(main.kinds)):
        args = {"statistics": ["sum", "max", "nonzero"], "columns": counts}
        why = f"totals over {len(counts)} columns of counts"
        main.config.add_features("row_statistics", Step("row_statistics", args), why)
