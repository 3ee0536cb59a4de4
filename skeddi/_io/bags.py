"""Bags of mixtures to and from plain state."""

import numpy as np
import torch

from skeddi._model.bags import Bag, ClassMeans
from skeddi._model.gaussian_mixtures import GaussianMixture, Warp
from skeddi._model.latent_classes import LatentClasses
from skeddi._model.layout import Layout
from skeddi._utils.state import State, array, as_state, require


def _member_state(member: ClassMeans | GaussianMixture) -> State:
    if isinstance(member, GaussianMixture):
        return dict(as_state(member)) | {"levels": member.levels.state()}
    moments = {"mean": member.mean.float(), "square": member.square.float()}  # as they were fitted
    return dict(as_state(moments)) | {"classes": member.classes.state()}


def bag_state(bag: Bag) -> State:
    return {"members": [_member_state(member) for member in bag.members]}


def _read_class_means(state: State, layout: Layout) -> ClassMeans:
    classes = LatentClasses.from_state(state["classes"], layout)
    shape = len(classes.sizes), layout.n_columns
    mean, square = (layout.tensor(array(state, key, shape)) for key in ("mean", "square"))
    return ClassMeans(classes, mean, square)


def _read_gaussian_mixture(state: State, layout: Layout) -> GaussianMixture:
    levels = LatentClasses.from_state(state["levels"], layout)
    columns = array(state["warp"], "columns", (None,), "i")
    require(np.isin(columns, range(layout.n_columns)).all(), "a mixture's column")
    size = len(columns)
    origin, bend = (array(state["warp"], key, (size,)) for key in ("origin", "bend"))
    warp = Warp(*map(layout.tensor, (columns, origin, bend)))
    mean = layout.tensor(array(state, "mean", (len(levels.sizes), size)))
    covariance = layout.tensor(array(state, "covariance", (len(levels.sizes), size, size)))
    is_sound = size and bend.all() and not torch.linalg.cholesky_ex(covariance).info.any()
    require(is_sound, "a mixture's Gaussian")
    return GaussianMixture(levels, warp, mean, covariance)


def read_bag(state: State, layout: Layout) -> Bag:
    members = state["members"]
    require(len(members), "the number of mixtures")
    read = _read_gaussian_mixture if "warp" in members[0] else _read_class_means
    return Bag([read(member, layout) for member in members])
