"""The Gaussian model: a joint Gaussian, whose conditionals are exact.

A network is slow to learn that one column is almost a linear function of others under every
pattern of gaps. All tensors here are float64 z-scores, with NaN for what is not observed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from skeddi._model.layout import Layout
from skeddi._utils.state import State, array, require

CHUNK_ROWS = 320


@dataclass(frozen=True)
class Gaussian:
    """The joint Gaussian of some columns."""

    columns: Tensor
    mean: Tensor
    covariance: Tensor
    n_rows: float  # that it was fitted on
    n_complete: float  # how many complete rows they are worth

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> "Gaussian":
        columns = array(state, "columns", (None,), "i")
        require(((columns >= 0) & (columns < layout.n_columns)).all(), "a Gaussian's columns")
        mean = array(state, "mean", (len(columns),))
        covariance = layout.tensor(array(state, "covariance", (len(columns), len(columns))))
        require(torch.linalg.cholesky_ex(covariance).info == 0, "a covariance")
        counts = float(state["n_rows"]), float(state["n_complete"])
        return cls(layout.tensor(columns), layout.tensor(mean), covariance, *counts)

    @cached_property
    def precision(self) -> Tensor:
        return torch.cholesky_inverse(torch.linalg.cholesky(self.covariance))

    @cached_property
    def _extended(self) -> tuple[Tensor, Tensor]:
        """The precision and the covariance, each with the identity beyond it, for `_factor`."""
        identity = torch.eye(len(self.mean), dtype=self.mean.dtype, device=self.mean.device)
        precision = torch.block_diag(self.precision, identity)
        return precision, torch.block_diag(self.covariance, identity)

    def condition(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Rows with their gaps filled by the conditional mean, and the gaps' `_factor` of the
        precision, which is their conditional precision."""
        residual = z[:, self.columns] - self.mean
        index, factor = _factor(self._extended[0], residual.isnan())
        residual = _padded(residual.nan_to_num())
        pull = _padded(residual[:, : len(self.mean)] @ self.precision).gather(1, index)
        residual.scatter_(1, index, -torch.cholesky_solve(pull[..., None], factor)[..., 0])
        return self.mean + residual[:, : len(self.mean)], index, factor

    def marginals(self, z: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        """Each gap's conditional mean, and its variance in the columns marked by `spread`.

        It factorises over the gaps or over the observed entries, whichever are fewer.
        """
        residual, size = z[:, self.columns] - self.mean, len(self.mean)
        observed, variance = ~residual.isnan(), torch.ones_like(residual)
        if 2 * observed.sum() >= observed.numel():
            mean, index, factor = self.condition(z)
            if spread.any():
                diagonal = torch.cholesky_inverse(factor).diagonal(dim1=1, dim2=2)
                variance = _padded(variance).scatter_(1, index, diagonal)[:, :size]
            return mean, variance
        index, factor = _factor(self._extended[1], observed)
        known = _padded(residual.nan_to_num()).gather(1, index)
        weights = torch.cholesky_solve(known[..., None], factor)[..., 0]
        weights = _padded(torch.zeros_like(residual)).scatter_(1, index, weights)[:, :size]
        if spread.any():
            links = _padded(self.covariance[spread]).T[index]
            explained = torch.linalg.solve_triangular(factor, links, upper=False).square().sum(1)
            variance[:, spread] = (self.covariance.diag()[spread] - explained).clamp(min=1e-12)
        return self.mean + weights @ self.covariance, variance

    def of_column(self, z: Tensor, column: int) -> tuple[Tensor, Tensor]:
        """The conditional mean and variance of one column, which is missing in every row."""
        mean, variance = conditionals(
            [self], z, torch.arange(z.shape[1], device=z.device) == column
        )
        return mean[:, column], variance[:, column]

    def given(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's conditional mean, and a (rows, known entries, columns) matrix E.

        The conditional covariance is `covariance` - E' E. It is quick where few entries are known.
        """
        residual = z[:, self.columns] - self.mean
        index, factor = _factor(self._extended[1], ~residual.isnan())
        links = _padded(self.covariance).T[index]
        known = _padded(residual.nan_to_num()).gather(1, index)[..., None]
        explained = torch.linalg.solve_triangular(factor, links, upper=False)
        whitened = torch.linalg.solve_triangular(factor, known, upper=False)
        return self.mean + (whitened * explained).sum(1), explained

    def moments(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The E step: the expected first and second moments of the completed rows."""
        size = len(self.mean)
        first, second = torch.zeros_like(self.mean), torch.zeros_like(self.covariance)
        uncertain = z.new_zeros(4 * size * size)
        for rows in _alike_rows(z[:, self.columns]):
            filled, index, factor = self.condition(z[rows])
            first += filled.sum(0)
            second += filled.T @ filled
            pairs = index[:, :, None] * 2 * size + index[:, None]
            uncertain.scatter_add_(0, pairs.flatten(), torch.cholesky_inverse(factor).mT.flatten())
        return first / len(z), (second + uncertain.view(2 * size, -1)[:size, :size]) / len(z)

    def updated(self, z: Tensor) -> "Gaussian":
        """One step of online EM: more rows, weighted by their number."""
        first, second = self.moments(z)
        share = len(z) / (len(z) + self.n_rows)
        mean = self.mean.lerp(first, share)
        second = (self.covariance + self.mean.outer(self.mean)).lerp(second, share)
        covariance = second - mean.outer(mean)
        n_rows, n_complete = self.n_rows / (1 - share), self.n_complete / (1 - share)
        return Gaussian(self.columns, mean, covariance, n_rows, n_complete)

    def in_order(self, position: Tensor) -> "Gaussian":
        """The same distribution, with its columns sorted by their (all columns,) `position`."""
        order = position[self.columns].argsort()
        parts = self.columns[order], self.mean[order], self.covariance[order][:, order]
        return Gaussian(*parts, self.n_rows, self.n_complete)

    def perturbed(self, generator: torch.Generator) -> "Gaussian":
        """A draw of the parameters from their normal-inverse-Wishart posterior (Bartlett)."""
        size = len(self.columns)
        freedom = int(self.n_complete) + size + 1

        def normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float64).to(self.mean.device)

        # Wilson and Hilferty's cube of a normal stands in for each chi-square.
        degrees = freedom - torch.arange(size, dtype=torch.float64, device=self.mean.device)
        spread = 2 / (9 * degrees)
        chi_square = degrees * (1 - spread + normal(size) * spread.sqrt()).clamp(min=0.1) ** 3
        bartlett = (normal(size, size).tril(-1) + chi_square.sqrt().diag()) / freedom**0.5
        root = torch.linalg.solve_triangular(
            bartlett, torch.linalg.cholesky(self.covariance).T, upper=False
        ).T
        mean = self.mean + root @ normal(size) / freedom**0.5
        return replace(self, mean=mean, covariance=root @ root.T)


def gaussian_columns(layout: Layout) -> Tensor:
    """Those that a Gaussian can have: they vary, and are ordered or have two levels."""
    n_bins = layout.tensor(layout.marginals.n_bins)
    return ((n_bins > 1) & (layout.ordered | (n_bins == 2))).nonzero()[:, 0]


def _padded(rows: Tensor) -> Tensor:
    return torch.cat([rows, torch.zeros_like(rows)], 1)


def _factor(extended: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of `chosen`, its columns, and the Cholesky factor of that part of a matrix.

    Short rows are padded with columns past the end, on which `extended` is the identity.
    """
    size = chosen.shape[1]
    index = torch.arange(size, device=chosen.device) + size * ~chosen
    index = index.sort(1).values[:, : max(1, int(chosen.sum(1).max()))]
    part = extended.take(index[:, :, None] * (2 * size) + index[:, None])
    return index, torch.linalg.cholesky_ex(part.mT).L


def _alike_rows(z: Tensor) -> tuple[Tensor, ...]:
    """Chunks of rows with about as many gaps, so that little is padding."""
    return z.isnan().sum(1).argsort(stable=True).split(CHUNK_ROWS)


def conditionals(gaussians: list[Gaussian], z: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """Each gap's conditional mean and, in the columns marked by `spread`, its variance.

    In a column that no Gaussian has, the mean is 0 and the variance 1.
    """
    mean, variance = torch.zeros_like(z), torch.ones_like(z)
    for gaussian in gaussians:
        columns = gaussian.columns
        if len(z) == 1:
            mean[:, columns], variance[:, columns] = gaussian.marginals(z, spread[columns])
            continue
        for rows in _alike_rows(z[:, columns]):
            entries = rows[:, None], columns
            mean[entries], variance[entries] = gaussian.marginals(z[rows], spread[columns])
    return mean, variance
