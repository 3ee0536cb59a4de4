"""Turn the state of format 1 into that of format 2, with the constants that it did not store."""

from typing import Any

import numpy as np

from skeddi._utils.state import State

_GAINS = {"value": 0.5, "readout": 0.15, "posterior": 0.3, "decoder": 0.6, "tilt": 0.3}
_BINS = {"feature_bins": 14, "target_bins": 32}
_TREE_DEPTH, _HEAD_SCALES = 8, [0.3, 0.9, 3.0, 3.0, 1.0, 0.0]
_SAMPLER = ("n_weight_samples", "step_size", "friction", "prior_scale", "burn_in")
_KEYS = {
    "had_gaps": "had_missing",
    "n_steps": "n_segments",
    "ramp_height": "segment_scale",
    "n_waves": "n_cosines",
    "wave_height": "cosine_scale",
    "atom": "point_mass",
    "n_markers": "n_embedded",
    "markers": "embedded_values",
    "code.markers": "embedding.values",
    "salt": "seed",
}


def _renamed(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    return {_KEYS.get(k, k.replace("code.", "embedding.")): _renamed(v) for k, v in state.items()}


def _keep_inside_the_range(model: State) -> None:
    """Format 1 clips results to the observed range, and draws and scores in the columns' order."""
    marginals = model["marginals"]
    ends, n = marginals["n_bins"].cumsum(), len(marginals["n_bins"])
    limits = np.c_[
        marginals["knots"][ends - marginals["n_bins"], 0], marginals["knots"][ends - 1, -1]
    ]
    margin = np.diff(limits) / 4 * marginals["ordered"][:, None]
    marginals |= {"limits": limits, "reach": limits + margin * [-1, 1], "level_scale": np.ones(n)}
    model |= {"draw_position": np.arange(n), "score_group": np.arange(n) % 5, "doubt": np.zeros(n)}
    model["jumps"] = {key: np.zeros(n) for key in ("side", "threshold", "height")}
    model["jumps"]["cause"] = np.zeros(n, int)
    model["support"] = {key: np.zeros(n) for key in ("side", "frontier", "span")} | {
        "limits": limits,
        "cuts": np.tile([-1e300, 1e300], (n, 1)),
        "informative": np.zeros(n, bool),
        "driver": np.zeros(n, int),
        "trend_scale": 0,
    }


def upgrade(state: State) -> State:
    if state["fitted"] is None or state["class"] in ("SeqPOVAE", "NonSeqZI"):
        return state
    fitted = _renamed(state["fitted"])
    imputer = fitted.get("imputer", fitted)
    model = imputer["model"]
    model["architecture"] |= _BINS | {f"{name}_gain": gain for name, gain in _GAINS.items()}
    model["architecture"] |= {"centring": 0.0, "identity_gain": 1.0}
    _keep_inside_the_range(model)
    model["bags"] = []
    imputer |= {"rules": {"rules": [], "odds": []}, "scores": None, "equations": None}
    imputer["plan"] = {
        "n_networks": imputer["curve"].shape[1],
        "gaussian": bool(model["gaussians"]),
    }
    if state["class"] == "BayesianPartialVAEImputer":
        imputer["plan"]["sampler"] = {name: state["params"].get(name) for name in _SAMPLER}
    if policy := fitted.get("policy"):
        inputs = {"levels": np.zeros((0, 2), int), "numeric": np.ones(len(policy["known"]), int)}
        policy["head"] = policy["head"] and inputs | {
            "weights": policy["head"],
            "stride": 1,
            "scales": _HEAD_SCALES,
        }
        policy |= {"class_bins": fitted.pop("class_bins"), "members": []}
        policy |= {"shrinkage": 0, "planning_head": None}
        fitted |= {"target_names": None, "rehearsal": None}
        for target, stack in enumerate(policy.pop("stacks")):
            if trees := stack["trees"]:
                trees |= {"depth": _TREE_DEPTH, "equals": np.zeros_like(trees["column"])}
            for name in filter(stack.get, ("trees", "logistic")):
                policy["members"].append([name, target, stack[f"{name}_weight"], stack[name]])
    return state | {"fitted": fitted}
