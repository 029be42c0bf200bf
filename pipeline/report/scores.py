"""A run's scores, as both the terminal and the report show them."""

import pandas as pd

from pipeline.run_metrics import RunMetrics
from pipeline.settings import Settings


def score_table(metrics: RunMetrics) -> pd.DataFrame:
    rows = [{"model": name, **details} for name, details in metrics["model_details"].items()]
    if len(rows) > 1 or rows[0]["fold_scores"] != metrics["fold_scores"]:
        name, seconds = f"blend: {metrics['blend']['method']}", metrics["timings"]["blend"]
        rows.append({**metrics, "model": name, "seconds": seconds})
    rows.append({"model": "naive baseline", "cv_score": metrics["naive_score"]})
    headings = {
        "model": "model",
        "cv_score": f"CV {metrics['metric']}",
        "spread": "spread",
        "pooled_score": "pooled",
        "test_score": "test",
        "rounds": "rounds",
        "seconds": "seconds",
    }
    table = pd.DataFrame(rows, columns=list(headings)).astype({"rounds": "Int64"})
    return table.rename(columns=headings).dropna(axis=1, how="all")


def describe_folds(settings: Settings, metrics: RunMetrics) -> str:
    repeats, total, parts = settings.cv.repeats, metrics["n_folds"], metrics["scored_folds"]
    count = total // repeats
    text = f"{count} {settings.cv.scheme} fold{'s' * (count > 1)}"
    text = text if repeats == 1 else f"{repeats} x {text}"
    if len(parts[0]) > 1:
        return f"{text}, scored together, since some have no {metrics['metric']} of their own"
    if len(parts) < total:
        return f"{text}, less the {total - len(parts)} in which {metrics['metric']} is undefined"
    return text
