"""A generated stand-in for Otto's files, which Kaggle's rules keep us from shipping."""

import numpy as np
import pandas as pd

from pipeline.tables import Tables

CLASSES = [f"Class_{number}" for number in range(1, 10)]
FEATURES = [f"feat_{number}" for number in range(1, 94)]


def generate(train_rows: int = 4_500, test_rows: int = 2_000) -> Tables:
    """Sparse counts in Otto's schema. Always the same, so that runs can be compared."""
    random = np.random.default_rng(0)
    rates = random.gamma(0.8, 0.4, len(FEATURES))
    class_rates = rates * random.lognormal(0, 0.5, (len(CLASSES), len(FEATURES)))

    def table(labels: np.ndarray) -> pd.DataFrame:
        activity = random.gamma(2, 0.5, (len(labels), 1))
        counts = pd.DataFrame(random.poisson(class_rates[labels] * activity), columns=FEATURES)
        # The ids label the submission itself, which cannot then be mistaken for a real one.
        counts.insert(0, "id", [f"synthetic-{row + 1}" for row in range(len(labels))])
        return counts

    # Sorted by class, as the real file is.
    labels = np.sort(random.integers(len(CLASSES), size=train_rows))
    train = table(labels).assign(target=np.array(CLASSES)[labels])
    test = table(random.integers(len(CLASSES), size=test_rows))
    sample = test[["id"]].assign(**dict.fromkeys(CLASSES, 1 / len(CLASSES)))
    return Tables(train, test, sample)
