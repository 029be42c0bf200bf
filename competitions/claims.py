"""Generated medical claims in the shape of Genentech's Cervical Cancer Screening competition."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.errors import UserError, exit_on_mistake
from pipeline.tables import Tables

CUTOFF = pd.Timestamp("2014-01-01")
SCREENING = 0  # the diagnosis code of a screening itself, which only follows the cutoff

_N_CODES, _N_DRUGS, _N_CHAPTERS, _N_DRUG_CLASSES = 4_000, 600, 20, 15
_CLAIMS_EACH, _PRESCRIPTIONS_EACH, _MORE_IF_SCREENED = 8, 5, 0.4
_ROWS_EACH = 3 * _CLAIMS_EACH + _PRESCRIPTIONS_EACH  # A claim has two diagnoses on average.
_FIRST_DAY, _LAST_DAY = -3 * 365, 365
_TEST_SHARE = 0.25
_CHUNK_ROWS = 2_000_000


class _Population:
    """Whether a patient is screened in 2014 follows many rare codes, each telling a little."""

    def __init__(self, n_patients: int) -> None:
        self.random = np.random.default_rng(0)
        self.age = self.random.integers(21, 66, n_patients)
        self.screened = self.random.random(n_patients) < 1 / (1 + np.exp((self.age - 45) / 25))
        self._n_claims = 0
        self._weights: dict[str, list[np.ndarray]] = {}

    def tables(self) -> Tables:
        """All but the patients' children."""
        ids, labels = np.arange(len(self.age)), pd.Series(self.screened.astype(np.int8))
        table = pd.DataFrame({"patient_id": ids.astype(str), "age": self.age})
        split = round((1 - _TEST_SHARE) * len(table))
        return Tables(
            train=table[:split].assign(is_screener=labels),
            test=table[split:].reset_index(drop=True),
            test_target=labels[split:].reset_index(drop=True),
            side={
                "codes": _catalogue("code", _N_CODES, "chapter", _N_CHAPTERS),
                "drugs": _catalogue("drug", _N_DRUGS, "drug_class", _N_DRUG_CLASSES),
            },
        )

    def children(self, patients: np.ndarray, scale: float = 1) -> dict[str, pd.DataFrame]:
        """Of these patients, who have `scale` times the usual number."""
        random, claims = self.random, self._events(patients, _CLAIMS_EACH, scale)
        claims.insert(0, "claim_id", self._n_claims + np.arange(len(claims)))
        self._n_claims += len(claims)
        claims["charge"] = random.lognormal(4, 1, len(claims)).round(2)
        of_claim = claims.take(claims.index.repeat(random.integers(1, 4, len(claims))))
        owners = of_claim["patient_id"].to_numpy()
        is_screening = self.screened[owners] & (of_claim["date"].to_numpy() >= CUTOFF)
        diagnosed = np.where(is_screening, SCREENING, self._codes(owners, "code", _N_CODES))
        prescriptions = self._events(patients, _PRESCRIPTIONS_EACH, scale)
        owners = prescriptions["patient_id"].to_numpy()
        return {
            "claims": claims,
            "diagnoses": pd.DataFrame({"claim_id": of_claim["claim_id"].array, "code": diagnosed}),
            "prescriptions": prescriptions.assign(drug=self._codes(owners, "drug", _N_DRUGS)),
        }

    def _events(self, patients: np.ndarray, mean: int, scale: float) -> pd.DataFrame:
        means = scale * (mean + _MORE_IF_SCREENED * self.screened[patients])
        owners = np.repeat(patients, self.random.poisson(means))
        days = self.random.integers(_FIRST_DAY, _LAST_DAY, len(owners))
        return pd.DataFrame({"patient_id": owners, "date": CUTOFF + pd.to_timedelta(days, "D")})

    def _codes(self, patients: np.ndarray, kind: str, count: int) -> np.ndarray:
        """From 1. Each leans towards the patients who are screened, or towards the others."""
        random = self.random
        if kind not in self._weights:
            popularity, lean = random.lognormal(0, 0.7, count), random.normal(0, 0.2, count)
            self._weights[kind] = [popularity * np.exp(lean), popularity * np.exp(-lean)]
        drawn = [
            1 + random.choice(count, len(patients), p=weights / weights.sum())
            for weights in self._weights[kind]
        ]
        return np.where(self.screened[patients], *drawn)


def generate(n_patients: int = 24_000) -> Tables:
    population = _Population(n_patients)
    tables = population.tables()
    tables.side.update(population.children(np.arange(n_patients)))
    return tables


def write(folder: Path, rows: int, n_patients: int | None = None) -> int:
    """Write about this many child rows, a chunk at a time, and give their exact number."""
    from pyarrow.parquet import ParquetWriter

    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty, and nothing in it is overwritten. Name another.")
    population = _Population(n_patients or max(rows // 200, 1))
    tables = population.tables()
    sample = tables.test[["patient_id"]].assign(is_screener=0.5)
    folder.mkdir(parents=True, exist_ok=True)
    small = {"train": tables.train, "test": tables.test, "sample_submission": sample}
    for name, table in (small | tables.side).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    written, writers = 0, dict[str, ParquetWriter]()
    with ExitStack() as stack:
        for name, chunk in _chunks(population, rows):
            if name not in writers:
                writer = ParquetWriter(folder / f"{name}.parquet", chunk.schema)
                writers[name] = stack.enter_context(writer)
            writers[name].write_table(chunk)
            written += len(chunk)
    return written


def _chunks(population: _Population, rows: int) -> Iterator[tuple[str, pa.Table]]:
    patients = np.arange(len(population.age))
    each = _ROWS_EACH + 4 * _MORE_IF_SCREENED * population.screened.mean()
    for some in np.array_split(patients, min(rows // _CHUNK_ROWS + 1, len(patients))):
        for name, table in population.children(some, rows / len(patients) / each).items():
            yield name, pa.Table.from_pandas(table, preserve_index=False)


def _catalogue(key: str, count: int, kind: str, n_kinds: int) -> pd.DataFrame:
    keys = np.arange(count + 1)
    return pd.DataFrame({key: keys, kind: [chr(ord("A") + n) for n in keys % n_kinds]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the claims competition to a folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000, help="of the three child tables")
    parser.add_argument("--patients", type=int, help="by default, one for every 200 rows")
    given = parser.parse_args()
    with exit_on_mistake():
        print(f"Wrote {write(given.folder, given.rows, given.patients):,} child rows.")
