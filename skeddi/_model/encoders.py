"""Set encoders (Eq. 5). Each gives a code that is a sum over the observed cells.

Every weight has the network as its first dimension, so that an ensemble, or a set of weight
samples, runs as one batched product.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from skeddi._model.layout import Cells, Layout

Weights = dict[str, Tensor]
ENCODERS = ("basis", "pnp", "pn", "zi", "zi_mask")
MARKER_GAIN = 0.5


@dataclass(frozen=True)
class Architecture:
    encoder: str
    readout: bool
    n_components: int
    width: int
    n_steps: int  # these four shape the basis encoder's functions of a column
    ramp_height: float
    n_waves: int
    wave_height: float


class Parameter(NamedTuple):
    shape: tuple[int, ...]  # of one network
    scale: float  # the standard deviation of its prior, and of its first value
    starts_at_zero: bool = False


class SetEncoder(ABC):
    def __init__(self, architecture: Architecture, layout: Layout) -> None:
        self.kind, self.width, self.layout = architecture.encoder, architecture.width, layout

    @abstractmethod
    def parameters(self) -> dict[str, Parameter]: ...

    @abstractmethod
    def rows(self, weights: Weights, cells: Cells) -> Tensor:
        """(rows, columns) cells to (networks, rows, width) codes."""

    @abstractmethod
    def cells(self, weights: Weights, columns: Tensor, cells: Cells) -> Tensor:
        """What each of (cells,) cells adds to a code: (networks, cells, width)."""


class LinearEncoder(SetEncoder):
    """A learned vector for each level, and for each fixed function of an ordered column.

    "zi" has one function, the zero-filled z-score, and "zi_mask" adds presence. "basis" adds the
    normal score, and ramps and cosine waves along the rank scale. The ramps act like the splits of
    a tree. The waves tell exact values apart, so their height follows how often values recur.
    A value that marks a cluster of rows also has a vector of its own.
    """

    def __init__(self, architecture: Architecture, layout: Layout) -> None:
        super().__init__(architecture, layout)
        self.n_steps, n_waves = architecture.n_steps, architecture.n_waves
        self.ramp_height = architecture.ramp_height
        self.n_markers = len(layout.markers) if self.kind == "basis" else 0
        self.n_functions = {"zi": 1, "zi_mask": 2, "basis": 3 + self.n_steps + n_waves}[self.kind]
        self.offsets, self.frequencies, self.heights = (
            layout.tensor(table).to(layout.dtype)
            for table in (
                np.arange(self.n_steps) + 0.5,
                np.arange(2, n_waves + 2) * np.pi,
                architecture.wave_height * layout.marginals.repeats[:, None],
            )
        )

    def parameters(self) -> dict[str, Parameter]:
        scale = 1 / math.sqrt(8 * self.layout.n_columns)
        n_inputs = len(self.layout.ordered_columns) * self.n_functions
        return {
            "code.numbers": Parameter((n_inputs, self.width), scale),
            "code.levels": Parameter((self.layout.n_levels, self.width), scale),
            "code.markers": Parameter((self.n_markers, self.width), scale / 2, True),
        }

    def _functions(self, columns: Tensor, z: Tensor, rank: Tensor, observed: Tensor) -> Tensor:
        z, rank, presence = z[..., None], rank[..., None], observed[..., None].to(z.dtype)
        if self.kind != "basis":
            return torch.cat([z * presence, presence][: self.n_functions], -1)
        ramps = (rank * self.n_steps - self.offsets).clamp_(-0.5, 0.5)
        ramps *= 2 * self.ramp_height / math.sqrt(self.n_steps)
        waves = (rank * self.frequencies).cos_().mul_(self.heights[columns])
        soft_z = z * (1 + z.square() / 16).rsqrt()
        functions = [presence, soft_z, torch.special.ndtri(rank), ramps, waves]
        return torch.cat(functions, -1).mul_(presence)

    def rows(self, weights: Weights, cells: Cells) -> Tensor:
        z, rank, level, observed = cells
        categorical, kept = self.layout.level_columns, self.layout.ordered_columns
        some = kept if len(categorical) else slice(None)
        functions = self._functions(kept, z[:, some], rank[:, some], observed[:, some])
        code = _shared_product(functions, weights["code.numbers"])
        if len(categorical):
            rows, slots = observed[:, categorical].nonzero().T
            vectors = weights["code.levels"].index_select(1, level[rows, categorical[slots]])
            code = code.index_add(1, rows, vectors, alpha=2)
        if self.n_markers:
            rows, columns = (observed & self.layout.ordered & (level >= 0)).nonzero().T
            vectors = weights["code.markers"].index_select(1, level[rows, columns])
            code = code.index_add(1, rows, vectors, alpha=MARKER_GAIN)
        return code

    def cells(self, weights: Weights, columns: Tensor, cells: Cells) -> Tensor:
        numbers, levels = weights["code.numbers"], weights["code.levels"]
        ordered = self.layout.ordered[columns]
        if numbers.shape[1]:
            functions = self._functions(columns, cells.z, cells.rank, cells.observed & ordered)
            code = _own_products(functions, self.layout.slot[columns], numbers)
        else:
            code = numbers.new_zeros(len(numbers), len(columns), self.width)
        if levels.shape[1]:
            code += levels[:, cells.level * ~ordered] * (2 * (cells.observed & ~ordered))[:, None]
        if self.n_markers:
            found = (ordered & (cells.level >= 0)).nonzero()[:, 0]
            code.index_add_(
                1,
                found,
                weights["code.markers"].index_select(1, cells.level[found]),
                alpha=MARKER_GAIN,
            )
        return code


class PointNetEncoder(SetEncoder):
    """The paper's h(s_d), summed: s_d is [e_d, x_d] for "pn", and e_d * x_d for "pnp".

    "pnp" also has a learned bias for each column, or an observed zero would look missing.
    """

    EMBEDDING, FEATURES = 16, 32

    @property
    def multiplies(self) -> bool:
        return self.kind == "pnp"

    def parameters(self) -> dict[str, Parameter]:
        n_columns, size = self.layout.n_columns, self.EMBEDDING
        return {
            "code.identity": Parameter((n_columns, size + self.multiplies), 1.0),
            "code.levels": Parameter((max(1, self.layout.n_levels), size), 1.0),
            "code.map": Parameter((size + 1, self.FEATURES), 1 / math.sqrt(size)),
            "code.map_bias": Parameter((1, self.FEATURES), 0.3),
            "code.out": Parameter((self.FEATURES, self.width), (self.FEATURES * n_columns) ** -0.5),
        }

    def _features(self, weights: Weights, columns: Tensor, cells: Cells) -> Tensor:
        identity = weights["code.identity"].index_select(1, columns)
        ordered = self.layout.ordered[columns, None]
        x = (cells.z[:, None] * ordered).expand(len(identity), -1, 1)
        point = identity[..., :-1] * x if self.multiplies else identity
        if self.layout.n_levels:
            point = torch.where(
                ordered, point, weights["code.levels"].index_select(1, cells.level * ~ordered[:, 0])
            )
        point = torch.cat([point, identity[..., -1:] if self.multiplies else x], -1)
        return torch.baddbmm(weights["code.map_bias"], point, weights["code.map"]).relu()

    def rows(self, weights: Weights, cells: Cells) -> Tensor:
        rows, columns = cells.observed.nonzero().T
        features = self._features(weights, columns, Cells(*(f[rows, columns] for f in cells)))
        total = features.new_zeros(len(features), len(cells.z), self.FEATURES)
        return total.index_add(1, rows, features) @ weights["code.out"]

    def cells(self, weights: Weights, columns: Tensor, cells: Cells) -> Tensor:
        features = self._features(weights, columns, cells) * cells.observed[:, None]
        return features @ weights["code.out"]


def _shared_product(functions: Tensor, weight: Tensor) -> Tensor:
    return torch.bmm(functions.flatten(1).expand(len(weight), -1, -1), weight)


def _own_products(functions: Tensor, slots: Tensor, weight: Tensor) -> Tensor:
    """Each cell's (cells, functions) row times the rows of `weight` that belong to its slot."""
    size, distinct = functions.shape[1], slots.unique()
    if len(slots) < 32 * len(distinct):
        index = slots[:, None] * size + torch.arange(size, device=slots.device)
        bags = (
            functional.embedding_bag(index, table, per_sample_weights=functions, mode="sum")
            for table in weight
        )
        return torch.stack(list(bags))
    code = weight.new_empty(len(weight), len(slots), weight.shape[2])
    for slot in distinct.tolist():  # many cells of a column are one matrix product
        cells = (slots == slot).nonzero()[:, 0]
        own = _shared_product(functions[cells], weight[:, slot * size : (slot + 1) * size])
        code.index_copy_(1, cells, own)
    return code


def make_encoder(architecture: Architecture, layout: Layout) -> SetEncoder:
    kind = PointNetEncoder if architecture.encoder in ("pn", "pnp") else LinearEncoder
    return kind(architecture, layout)
