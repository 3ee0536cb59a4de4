"""Find sums and products among columns, by adding one term at a time to a regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from skeddi._table.rules.base import PRECISION
from skeddi._table.rules.formulas import Product, Sum

MIN_ROWS, ROWS_PER_TERM = 20, 2  # complete in a formula's columns
MAX_TERMS, MAX_FACTORS, MAX_ROWS, MAX_FORMULAS = 40, 4, 2000, 100
SLIPS = 0.02  # the share of rows that may break a formula
RARE = 0.002  # a term that mends a smaller share of the rows is left out
MAX_NOISE = 0.1  # rounding that is a larger part of a column's deviation explains nothing
MAX_FAILURES = 20  # the likeliest results are tried first, and a wide table has many others
MIN_EVIDENCE = 45  # nats, for a formula that holds only up to rounding


def rounding_of(x: np.ndarray) -> np.ndarray:
    """Half the last digit of each value: a column has fixed decimals, or significant digits."""
    size = abs(np.where(np.isnan(x) | (x == 0), np.nanmax(abs(x), initial=1e-300), x))
    units = [np.full(len(x), 10.0**-decimals) for decimals in range(7)]
    units += [10 ** (np.floor(np.log10(size)) - digits) for digits in range(2, 6)]
    fits = [
        u
        for u in units
        if not (abs(x - np.rint(x / u) * u) > np.minimum(PRECISION * size, u / 20)).any()
    ]
    return np.max([*fits, np.zeros(len(x))], 0) / 2


@dataclass(frozen=True)
class _Search:
    """Among (rows, columns) numbers or their logarithms. `guessed` has its gaps filled."""

    x: np.ndarray
    guessed: np.ndarray
    rounding: np.ndarray
    precision: np.ndarray
    max_terms: int

    def rows(self, columns: list[int]) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.x[:, columns]).any(1))

    def design(self, rows: np.ndarray, terms: list[int]) -> np.ndarray:
        return np.c_[self.x[rows][:, terms], np.ones(len(rows))]

    def breaks(self, rows: np.ndarray, columns: list[int], slopes: np.ndarray) -> np.ndarray:
        """The last of the `columns` is the result, and the last of the `slopes` the constant."""
        misses = self.x[rows, columns[-1]] - self.design(rows, columns[:-1]) @ slopes
        room = (1.05 * self.rounding + self.precision)[rows][:, columns] @ np.r_[
            abs(slopes[:-1]), 1
        ]
        return np.asarray(abs(misses) > room)

    def fit(self, columns: list[int]) -> tuple[np.ndarray, float]:
        """The rows that a robust regression keeps, and the share of all that break it."""
        rows = self.rows(columns)
        if len(rows) < MIN_ROWS + ROWS_PER_TERM * len(columns):
            return rows[:0], 1.0
        design, y = self.design(rows, columns[:-1]), self.x[rows, columns[-1]]
        kept = np.ones(len(rows), bool)
        for _ in range(3):
            slopes = _least_squares(design[kept], y[kept])[0]
            residuals, broken = y - design @ slopes, self.breaks(rows, columns, slopes)
            if not broken.any():
                break
            kept[:] = True
            kept[np.argsort(-abs(residuals))[: int(SLIPS * len(rows))]] = False
        x = self.x[rows][:, columns]
        few = broken.mean() <= SLIPS and not _capped(x, broken)
        if few and _telling(x[~broken], residuals[~broken], broken.sum()):
            return rows[~broken], float(broken.mean())
        return rows[kept], 1.0

    def _next(self, rows: np.ndarray, columns: list[int], pool: np.ndarray) -> int | None:
        """The column that best explains what the terms leave, on the rows that have it."""
        basis = np.linalg.qr(self.design(rows, columns[:-1]))[0]
        both = np.c_[self.guessed[rows][:, pool], self.x[rows, columns[-1]]]
        left, seen = both - basis @ (basis.T @ both), ~np.isnan(self.x[rows][:, pool])
        others, y = left[:, :-1] * seen, left[:, -1]
        size = np.square(others).sum(0)
        new = size > 1e-18 * np.square(both[:, :-1]).sum(0)
        fit = new * (y @ others) ** 2 / (size * (np.square(y) @ seen) + 1e-300)
        fit *= seen.sum(0) >= MIN_ROWS + ROWS_PER_TERM * (len(columns) + 1)
        return (
            int(pool[fit.argmax()])
            if len(pool) and (fit * seen.sum(0)).max() > 3 + np.log(len(pool))
            else None
        )

    def columns_of(self, result: int, pool: np.ndarray) -> list[int] | None:
        """The fewest that the result follows exactly, or else with a few slips."""
        columns, rows, best, least = [result], self.rows([result]), None, SLIPS * 1.001
        rows = rows[np.argsort(self.x[rows, result])][
            len(rows) // 100 : len(rows) - len(rows) // 100
        ]
        while len(columns) <= self.max_terms and len(rows) and least:
            if (term := self._next(rows, columns, np.setdiff1d(pool, columns))) is None:
                break
            columns = [term, *columns]
            rows, share = self.fit(columns)
            if share < least / (1 if best is None else 3):
                best, least = columns, share
            rows = rows if best is None else self.rows(columns)  # a rare term explains the slips
        return best and self._pruned(best, least)

    def _pruned(self, columns: list[int], share: float) -> list[int] | None:
        """Without the terms that are not needed. `share` of the rows break the formula."""
        for term in columns[-2::-1]:
            fewer = [column for column in columns if column != term]
            most = SLIPS if self._is_idle(columns, term) else min(SLIPS, 2 * share + RARE)
            if len(fewer) > 1 and self.fit(fewer)[1] <= most:
                columns = fewer
        if any(self._is_idle(columns, term) for term in columns[:-1]):
            return None
        return [*sorted(columns[:-1]), columns[-1]]

    def _is_idle(self, columns: list[int], term: int) -> bool:
        """Whether the formula's own rows are fitted as well without the term.

        Such a term only seems to help: its gaps hide the rows that break the formula, or its one
        outlier meets a slip. Its weight is tiny, so solving for it would give absurd fills.
        """
        rows, fewer = self.fit(columns)[0], [column for column in columns if column != term]
        weights, misses = self._misses(rows, columns)
        with_it = misses.std() + self.precision[rows, columns[-1]].mean()
        if abs(abs(weights[columns.index(term)]) - 1) > 0.01:  # some weight mends any one row
            rows = rows[abs(self._misses(rows, fewer)[1]).argsort()[:-1]]
        slopes, without = self._misses(rows, fewer)
        return bool(without.std() <= 2 * with_it and not self.breaks(rows, fewer, slopes).any())

    def _misses(self, rows: np.ndarray, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and the residuals of least squares."""
        design, y = self.design(rows, columns[:-1]), self.x[rows, columns[-1]]
        slopes = _least_squares(design, y)[0]
        return slopes, y - design @ slopes

    def solve(self, columns: list[int], *, logarithms: bool) -> tuple[np.ndarray, float]:
        """The simplest slopes and constant that the rows allow, and the largest miss."""
        rows = self.fit(columns)[0]
        design, y = self.design(rows, columns[:-1]), self.x[rows, columns[-1]]
        slopes, free = _least_squares(design, y)[0], np.ones(len(columns), bool)
        n_broken = self.breaks(rows, columns, slopes).sum()
        # From the simplest numbers up, since each that is fixed makes the others more exact.
        for digits in range(-1, 10):
            for k in np.flatnonzero(free):
                errors = np.zeros(len(free))
                errors[free] = _least_squares(
                    design[:, free], y - design[:, ~free] @ slopes[~free]
                )[1]
                exponent = logarithms and k == len(free) - 1
                for simple in _simple(np.exp(slopes[k]) if exponent else slopes[k], digits):
                    trial, rest = slopes.copy(), free & (np.arange(len(free)) != k)
                    trial[k] = np.log(max(simple, 1e-300)) if exponent else simple
                    if abs(trial[k] - slopes[k]) > 4 * errors[k] + 1e-6 * abs(
                        slopes[k]
                    ) + 1e-9 * abs(y).max() * (k == len(free) - 1):
                        continue
                    trial[rest] = _least_squares(
                        design[:, rest], y - design[:, ~rest] @ trial[~rest]
                    )[0]
                    if (trial[:-1] != 0).all() and self.breaks(
                        rows, columns, trial
                    ).sum() <= n_broken:
                        slopes, free = trial, rest
                        break
        return slopes, float(abs(y - design @ slopes).max())

    def _likeliest(self, pool: np.ndarray, max_unexplained: float) -> list[int]:
        """The columns that the others predict best, in all but a tenth of the rows."""
        x = self.guessed[:, pool]
        x, least = x.clip(*np.quantile(x, [0.005, 0.995], axis=0, method="nearest")), x.std(0) / 1e9
        z = (x - x.mean(0)) / (x.std(0) + least)
        precision = np.linalg.inv(z.T @ z / len(z) + 1e-9 * np.eye(len(pool)))
        misses = np.quantile(abs(z @ precision), 0.9, axis=0) / precision.diagonal() / 1.645
        order = misses.argsort(stable=True)
        return list(pool[order[misses[order] ** 2 < max_unexplained]].tolist())

    def formulas(self, usable: np.ndarray, max_unexplained: float) -> Iterator[list[int]]:
        """Independent ones, since a result is no term of a later formula."""
        pool, failed = np.flatnonzero(usable & (self.guessed.std(0) > 0)), list[int]()
        for _ in range(MAX_FORMULAS):
            columns = None
            for result in self._likeliest(pool, max_unexplained) if len(pool) > 1 else ():
                if result not in failed and len(failed) < MAX_FAILURES:
                    if columns := self.columns_of(result, pool):
                        break
                    failed.append(result)
            if not columns:
                return
            # A computed column tends to come after its terms.
            columns = sorted(columns) if self.fit(sorted(columns))[1] <= SLIPS else columns
            pool = pool[pool != columns[-1]]
            yield columns


def _capped(x: np.ndarray, broken: np.ndarray) -> bool:
    """Rows that break a formula at one and the same end of a column are no slips."""
    at_ends = np.stack([x == x.min(0), x == x.max(0)])
    n_broken, n_at_end = (at_ends & broken[:, None]).sum(1), at_ends.sum(1)
    return bool(((n_broken >= 2) & (2 * n_broken >= np.maximum(n_at_end, broken.sum()))).any())


def _telling(x: np.ndarray, residuals: np.ndarray, n_broken: int) -> bool:
    """A result that is nearly constant, or has few values and coarse rounding, fits by chance."""
    y, n_columns = x[:, -1], x.shape[1]
    counts, noise = np.unique(y, return_counts=True)[1], residuals.std() / (y.std() + 1e-300)
    varying = len(y) - counts.max() >= max(MIN_ROWS / 2 + n_columns, 30 * n_broken)
    evidence = (len(counts) - n_columns) * -np.log(noise + 1e-300)
    exact = noise < 1e-6 and len(np.unique(x, axis=0)) > n_columns  # two points make any line
    return bool(varying and (exact or (noise <= MAX_NOISE and evidence >= MIN_EVIDENCE)))


def _least_squares(design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and their standard errors."""
    size = np.linalg.norm(design, axis=0) + ~design.any(0)
    inverse = np.linalg.pinv(design / size, rcond=1e-13) / size[:, None]
    slopes = inverse @ y
    return slopes, np.linalg.norm(inverse, axis=1) * np.sqrt(
        np.mean(np.square(y - design @ slopes))
    )


def _simple(x: float, digits: int) -> list[float]:
    """Near `x`: a whole number, then a fraction, then what has few digits or is one over such."""
    if digits > 0:
        return [float(f"{x:.{digits}g}"), *([1 / float(f"{1 / x:.{digits}g}")] if x else [])]
    return [float(Fraction(x).limit_denominator(1 if digits else 12))] if abs(x) < 10 else []


def _plainest(weights: np.ndarray, constant: float) -> np.ndarray:
    """The order that puts last the column that is the others' plain sum or product, if any is."""
    alone = [k for k, w in enumerate(weights) if (weights * w > 0).sum() == 1 and abs(w) == 1]
    last = alone[-1] if alone and not constant and (abs(weights) == 1).all() else len(weights) - 1
    return np.r_[np.delete(np.arange(len(weights)), last), last]


def find_formulas(
    values: np.ndarray, guessed: np.ndarray, numeric: np.ndarray, amounts: np.ndarray
) -> list[Sum]:
    """Sums are among the `numeric` columns, and products among the `amounts`, which have a zero."""
    values, guessed, found = values[:MAX_ROWS], guessed[:MAX_ROWS], list[Sum]()
    rounding = np.column_stack([rounding_of(x) for x in values.T])
    rounding *= rounding.mean(0) <= MAX_NOISE * guessed.std(0)  # a small count is exact
    single = (values.astype(np.float32) == values).all(0, where=~np.isnan(values)) & (
        values % 1 > 0
    ).any(0)
    precision = np.where(single, PRECISION, 1e-11) * (abs(guessed) + guessed.std(0))
    search = _Search(values, guessed, rounding, precision, MAX_TERMS)
    for columns in search.formulas(numeric, 0.1):
        slopes, slack = search.solve(columns, logarithms=False)
        order = _plainest(weights := np.r_[-slopes[:-1], 1], slopes[-1])
        loose = slack > 0.1 and not (values[:, columns] % 1 > 0).any() and not (weights % 1).any()
        parts = weights[order], float(slopes[-1]), slack, loose, False
        found.append(Sum(np.array(columns)[order], *parts))

    size = np.where(values == 0, np.nan, abs(values))
    amounts = amounts & (np.isfinite(size).sum(0) > MIN_ROWS)
    least = np.nanmin(size, 0, initial=1e300)
    filled = np.log(np.maximum(abs(guessed), least))
    middle = (filled * (values != 0)).sum(0) / (values != 0).sum(0).clip(min=1)
    logs = np.log(size), np.where(values == 0, middle, filled)
    relative = (
        -np.log1p(-(rounding / size).clip(max=0.5)),
        np.where(single, PRECISION, 1e-11) + 0 * size,
    )
    search = _Search(*logs, *relative, MAX_FACTORS)
    for columns in search.formulas(amounts, 0.4):
        if any({*f.columns} <= {*columns} or {*columns} <= {*f.columns} for f in found):
            continue
        slopes, slack = search.solve(columns, logarithms=True)
        order = _plainest(weights := np.r_[-slopes[:-1], 1], slopes[-1])
        signs = np.sign(values[search.rows(columns)][:, columns])
        sign = signs[:, weights % 2 != 0].prod(1).mean()
        if abs(sign) >= 1 - 2 * SLIPS and _zeros_agree(values[:, columns], weights):
            parts = weights[order], float(slopes[-1]), slack, False, False
            found.append(Product(np.array(columns)[order], *parts, float(np.sign(sign))))
    return found


def _zeros_agree(values: np.ndarray, weights: np.ndarray) -> bool:
    """A zero on one side of the equation needs one on the other."""
    zero = values[~np.isnan(values).any(1)] == 0
    return bool((zero[:, weights > 0].any(1) != zero[:, weights < 0].any(1)).mean() <= SLIPS)
