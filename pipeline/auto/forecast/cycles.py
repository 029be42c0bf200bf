"""The cycles of some series, and the windows that suit them. All lengths are in steps."""

import numpy as np
import pandas as pd

from pipeline.auto.frequency import DAY, WEEK, YEAR, Frequency

_SERIES, _STEPS, _LONGEST = 200, 4000, 800
_LEAST_PEAK, _NEAR_BEST = 0.3, 0.85
_MOST_CYCLES, _MOST_WINDOWS, _WINDOW_RATIO = 3, 6, 3


def calendar_cycles(frequency: Frequency) -> list[int]:
    if frequency.months:
        return [12 // frequency.months] * (frequency.months < 12 and 12 % frequency.months == 0)
    return [n for length in (DAY, WEEK, YEAR) if (n := frequency.steps_in(length))]


def measured_cycles(steps: pd.Series, series: pd.Series, values: pd.Series) -> list[int]:
    """The shortest that shows, and then those of its multiples that show in what it leaves."""
    is_used = (series % (series.max() // _SERIES + 1) == 0) & (steps > steps.max() - _STEPS)
    wide = values[is_used].groupby([steps[is_used], series[is_used]]).mean().unstack()
    wide = wide.reindex(range(int(wide.index.min()), int(wide.index.max()) + 1))
    cycles = [1]
    while len(cycles) <= _MOST_CYCLES and (cycle := _strongest(wide, cycles[-1])):
        cycles.append(cycle)
        wide = wide - _detrended(wide).groupby(wide.index % cycle).transform("mean")
    return cycles[1:]


def _detrended(wide: pd.DataFrame) -> pd.DataFrame:
    time = wide.notna().mul(wide.index, axis=0).where(wide.notna())
    time, wide = time - time.mean(), wide - wide.mean()
    return wide - time * (time * wide).sum() / (time**2).sum()


def _strongest(wide: pd.DataFrame, unit: int) -> int | None:
    """Changes show a sharp cycle under any trend, and levels a smooth one under noise."""
    lags = np.arange(2 * unit, min(2 * len(wide) // 5, _LONGEST) + 1, unit)
    for values in (wide.diff(), _detrended(wide)) if len(lags) else ():
        fit, pairs = _autocorrelation(values, lags[-1] + unit)
        troughs = np.minimum.accumulate(fit)[lags - 1]
        peaks = np.minimum(fit[lags], fit[lags] - troughs)
        is_peak = (fit[lags] >= fit[lags - unit]) & (fit[lags] >= fit[lags + unit])
        is_peak &= peaks > np.maximum(_LEAST_PEAK, 4 / np.sqrt(pairs[lags].clip(1)))
        if is_peak.any():
            best = lags[is_peak][peaks[is_peak].argmax()]
            divides = abs(best - lags * np.round(best / lags)) <= 0.02 * best
            return int(lags[is_peak & divides & (peaks >= _NEAR_BEST * peaks[is_peak].max())][0])
    return None


def _autocorrelation(wide: pd.DataFrame, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Of all series together, each in its own unit; and how many pairs each lag has."""
    standard = ((wide - wide.mean()) / wide.std().where(wide.std() > 1e-9)).clip(-5, 5)

    def products(values: pd.DataFrame) -> np.ndarray:
        spectrum = np.fft.rfft(values.to_numpy(float), 2 * len(wide) + longest, axis=0)
        return np.fft.irfft((abs(spectrum) ** 2).sum(axis=1))[: longest + 1]

    pairs = products(standard.notna()).round()
    means = products(standard.fillna(0)) / pairs.clip(1)
    return means / max(means[0], 1e-9), pairs


def windows_for(cycles: list[int], length: int) -> list[int]:
    """Each about three times the last, and a whole number of the cycles that fit in it."""
    windows = [min(cycles[0], _WINDOW_RATIO) if cycles else 2]
    longest = max(length // 2, *cycles, 2)
    while windows[-1] < longest:
        wanted = min(_WINDOW_RATIO * windows[-1], longest)
        reached = [n for n in cycles if windows[-1] < n <= 1.5 * wanted]
        unit = max([1, *(n for n in cycles if n <= wanted)])
        window = reached[0] if reached else unit * -(-wanted // unit)
        if window < 1.5 * windows[-1] and not reached:
            break
        windows.append(window)
    # Those of less than a cycle go first, as they depend on where in it they end.
    while len(windows) > _MOST_WINDOWS and cycles and windows[0] < cycles[0]:
        del windows[0]
    return windows[:_MOST_WINDOWS]
