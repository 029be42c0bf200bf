"""Generated medical claims in the shape of Genentech's Cervical Cancer Screening competition."""

import numpy as np
import pandas as pd

from pipeline.tables import Tables

CUTOFF = pd.Timestamp("2014-01-01")
SCREENING = 0  # the diagnosis code of a screening itself, which only follows the cutoff

_N_CODES, _N_DRUGS, _N_CHAPTERS, _N_DRUG_CLASSES = 4_000, 600, 20, 15
_CLAIMS_EACH, _PRESCRIPTIONS_EACH = 8, 5
_FIRST_DAY, _LAST_DAY = -3 * 365, 365
_TEST_SHARE = 0.25


def generate(n_patients: int = 24_000) -> Tables:
    """Whether a patient is screened in 2014 follows many rare codes, each telling a little."""
    random = np.random.default_rng(0)
    age = random.integers(21, 66, n_patients)
    screened = random.random(n_patients) < 1 / (1 + np.exp((age - 45) / 25))

    def events(mean: int) -> pd.DataFrame:
        patients = np.repeat(np.arange(n_patients), random.poisson(mean + 0.4 * screened))
        days = random.integers(_FIRST_DAY, _LAST_DAY, len(patients))
        return pd.DataFrame({"patient_id": patients, "date": CUTOFF + pd.to_timedelta(days, "D")})

    def codes(patients: np.ndarray, count: int) -> np.ndarray:
        """From 1. Each leans towards the patients who are screened, or towards the others."""
        popularity, lean = random.lognormal(0, 0.7, count), random.normal(0, 0.2, count)
        drawn = [
            1 + random.choice(count, len(patients), p=weights / weights.sum())
            for weights in (popularity * np.exp(lean), popularity * np.exp(-lean))
        ]
        return np.where(screened[patients], *drawn)

    claims = events(_CLAIMS_EACH).rename_axis("claim_id").reset_index()
    claims["charge"] = random.lognormal(4, 1, len(claims)).round(2)
    of_claim = claims.loc[claims.index.repeat(random.integers(1, 4, len(claims)))]
    patients = of_claim["patient_id"].to_numpy()
    is_screening = screened[patients] & (of_claim["date"].to_numpy() >= CUTOFF)
    diagnosed = np.where(is_screening, SCREENING, codes(patients, _N_CODES))
    prescriptions = events(_PRESCRIPTIONS_EACH)
    prescriptions["drug"] = codes(prescriptions["patient_id"].to_numpy(), _N_DRUGS)
    side = {
        "claims": claims,
        "diagnoses": pd.DataFrame({"claim_id": of_claim["claim_id"].array, "code": diagnosed}),
        "prescriptions": prescriptions,
        "codes": _catalogue("code", _N_CODES, "chapter", _N_CHAPTERS),
        "drugs": _catalogue("drug", _N_DRUGS, "drug_class", _N_DRUG_CLASSES),
    }

    table = pd.DataFrame({"patient_id": np.arange(n_patients).astype(str), "age": age})
    labels = pd.Series(screened.astype(np.int8))
    split = round((1 - _TEST_SHARE) * n_patients)
    return Tables(
        train=table[:split].assign(is_screener=labels),
        test=table[split:].reset_index(drop=True),
        test_target=labels[split:].reset_index(drop=True),
        side=side,
    )


def _catalogue(key: str, count: int, kind: str, n_kinds: int) -> pd.DataFrame:
    keys = np.arange(count + 1)
    return pd.DataFrame({key: keys, kind: [chr(ord("A") + n) for n in keys % n_kinds]})
