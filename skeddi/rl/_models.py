"""The belief models: Seq-PO-VAE, and the one-step baseline."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from skeddi._base import StoredEstimator
from skeddi._io.values import decode, encode
from skeddi._utils.checks import check_number, check_option, check_verbose, seed_from
from skeddi._utils.devices import default_torch
from skeddi._utils.messages import listing, plain
from skeddi._utils.state import array, require
from skeddi.rl import _learning
from skeddi.rl._likelihoods import Categorical, Gaussian, Likelihood, fit_likelihood
from skeddi.rl._networks import BeliefNetwork, Design
from skeddi.rl._sensors import LARGEST
from skeddi.rl._trajectories import Trajectories

IMAGE_LAYERS = ("cosine", "convolutional", "dense")
MAX_LAYERS, SMALLEST_IMAGE = 32, 24
TRAINING = ("beta", "max_iter", "batch_size", "learning_rate", "verbose")
SAMPLE_FLOATS = 8_000_000  # of the training steps to which scales and levels are fitted


@dataclass(frozen=True)
class FittedBelief:
    network: BeliefNetwork
    curve: np.ndarray


def _layers(name: str, sizes: Any) -> tuple[int, ...]:
    if not isinstance(sizes, list | tuple) or not 1 <= len(sizes) <= MAX_LAYERS:
        raise ValueError(f"{name} must be a tuple of 1 to {MAX_LAYERS} sizes; got {sizes!r}.")
    for size in sizes:
        check_number(f"A size in {name}", size, 1, whole=True)
    return tuple(map(int, sizes))


class BeliefModel(StoredEstimator):
    """What the models share. Each brings its own constructor."""

    _fitted: FittedBelief

    def _design(self, data: Trajectories) -> Design:
        given = {"n_hidden": 1, "fusion_layers": (1,), "n_steps_ahead": 0} | self.get_params(
            deep=False
        )
        for name in ("n_components", "n_hidden", "max_iter", "batch_size"):
            check_number(name, given[name], 1, whole=True)
        check_number("n_steps_ahead", given["n_steps_ahead"], 0, whole=True)
        check_number("beta", given["beta"], 0, 1e6)
        check_number("learning_rate", given["learning_rate"], 0, strict=True)
        check_option("image_layers", given["image_layers"], ("auto", *IMAGE_LAYERS))
        check_option("likelihood", given["likelihood"], ("auto", "gaussian", "categorical"))
        check_option("loss", given.get("loss", "full"), ("full", "partial"))
        check_verbose(given["verbose"])
        if given["fill_value"] is not None:
            check_number("fill_value", given["fill_value"], -LARGEST, LARGEST)
        if given["image_layers"] == "auto":
            sides = sorted(data.values.shape[1:])[-2:]
            is_image = data.values.ndim in (3, 4) and sides[0] >= SMALLEST_IMAGE
            given["image_layers"] = "cosine" if is_image else "dense"
        plain_names = ("n_components", "n_hidden", "image_layers", "n_steps_ahead", "fill_value")
        layer_names = ("encoder_layers", "fusion_layers", "decoder_layers", "conv_layers")
        return Design(
            shape=data.values.shape[1:],
            n_actions=data.actions.shape[1],
            recurrent=isinstance(self, SeqPOVAE),
            **{name: plain(given[name]) for name in plain_names},
            **{name: _layers(name, given[name]) for name in layer_names},  # type: ignore[arg-type]
        )

    @default_torch()
    def fit(self, trajectories: Trajectories, y: None = None) -> Self:
        """Learn to infer all the features from those observed.

        Parameters
        ----------
        trajectories : Trajectories
        y : ignored

        Returns
        -------
        self
        """
        data, given = _checked(trajectories), self.get_params(deep=False)
        design, seed = self._design(data), seed_from(given["random_state"])
        generator = torch.Generator().manual_seed(seed)
        n_sampled = max(256, SAMPLE_FLOATS // data.values[0].size)
        rows = np.random.default_rng(seed).permutation(len(data.values))[:n_sampled]
        values, observed = (_learning.flat_rows(a, rows) for a in (data.values, data.observed))
        network = BeliefNetwork(design, fit_likelihood(given["likelihood"], values, data.values))
        network.initialise(values, observed, generator)
        self._adopt(FittedBelief(network, self._train(network, data, generator)))
        return self

    @default_torch()
    def partial_fit(self, trajectories: Trajectories, y: None = None) -> Self:
        """Train for `max_iter` more iterations, from the present weights.

        A model is only as good as its training episodes are like those it meets, so refresh it on
        an agent's own. Belief wrappers that hold the model follow at once. What `trajectories` no
        longer shows is slowly forgotten, so join the earlier episodes to it.

        The first call, or `fit`, fixes the layers, scales and levels. `max_iter`, `batch_size`,
        `learning_rate` and `beta` may change between calls.

        Parameters
        ----------
        trajectories : Trajectories
        y : ignored

        Returns
        -------
        self
        """
        if not hasattr(self, "_fitted"):
            return self.fit(trajectories)
        data, live, earlier = _checked(trajectories), self._fitted.network, self._fitted.curve
        self._design(data)  # which checks the parameters
        if fixed := [n for n in self._changed_parameters() if n not in (*TRAINING, "random_state")]:
            raise ValueError(
                f"{listing(fixed)} changed after fit, and partial_fit cannot follow that. Call fit."
            )
        self._require_layout(data.values.shape[1:], data.actions.shape[1])
        if isinstance(live.likelihood, Categorical):
            live.likelihood.require_known(data.values)
        seed = seed_from(self.get_params(deep=False)["random_state"]) + len(
            earlier
        )  # new batches in each call
        network = copy.deepcopy(live)  # so that a failure leaves the model as it was
        curve = self._train(network, data, torch.Generator().manual_seed(seed))
        live.load_state_dict(network.state_dict(), assign=True)
        self._adopt(FittedBelief(live, np.r_[earlier, curve]))
        return self

    def _train(
        self, network: BeliefNetwork, data: Trajectories, generator: torch.Generator
    ) -> np.ndarray:
        given = self.get_params(deep=False)
        options = {name: given[name] for name in TRAINING}
        partial = given.get("loss") == "partial"
        curve = _learning.train(
            network.requires_grad_(True), data, generator, partial=partial, **options
        )
        network.requires_grad_(False).zero_grad()
        return curve

    def _network_for(self, shape: tuple[int, ...], n_actions: int) -> BeliefNetwork:
        check_is_fitted(self)
        self._warn_of_changed_parameters()
        self._require_layout(shape, n_actions)
        return self._fitted.network

    def _require_layout(self, shape: tuple[int, ...], n_actions: int) -> None:
        design = self._fitted.network.design
        if shape != design.shape or (design.recurrent and n_actions != design.n_actions):
            raise ValueError(
                f"This {type(self).__name__} was fitted on observations of shape {design.shape} "
                f"and actions of {design.n_actions} numbers; got {shape} and {n_actions}."
            )

    def _network_of(self, data: Trajectories) -> BeliefNetwork:
        return self._network_for(_checked(data).values.shape[1:], data.actions.shape[1])

    @default_torch()
    def encode(self, trajectories: Trajectories) -> np.ndarray:
        """The belief at each step: the posterior mean of z.

        Parameters
        ----------
        trajectories : Trajectories

        Returns
        -------
        ndarray of shape (n_steps, n_components)
        """
        network = self._network_of(trajectories)
        means = np.empty((len(trajectories.values), network.design.n_components), np.float32)
        for rows, _, mean in _learning.beliefs(network, trajectories):
            means[rows] = mean.numpy()
        return means

    @default_torch()
    def impute(self, trajectories: Trajectories) -> np.ndarray:
        """The values as floats, with each unobserved one replaced by its expected value.

        Parameters
        ----------
        trajectories : Trajectories

        Returns
        -------
        ndarray of the shape of `trajectories.values`
        """
        network, values = self._network_of(trajectories), trajectories.values
        filled = values.reshape(len(values), -1).astype(np.result_type(values, np.float32))
        for rows, steps, mean in _learning.beliefs(network, trajectories):
            expected = network.likelihood.mean(network.decode(mean)[0]).numpy()
            filled[rows] = np.where(steps.observed.numpy(), filled[rows], expected)
        return filled.reshape(values.shape)

    @default_torch()
    def score(self, trajectories: Trajectories, y: None = None) -> float:
        """The mean log-likelihood of an unobserved feature, in nats. Higher is better.

        With the Gaussian likelihood it is minus half the squared error, in standard deviations.

        Parameters
        ----------
        trajectories : Trajectories
        y : ignored

        Returns
        -------
        float
        """
        network, total, count = self._network_of(trajectories), 0.0, 0
        for _, steps, mean in _learning.beliefs(network, trajectories):
            hidden = ~steps.observed & ~steps.values.isnan()
            if isinstance(network.likelihood, Categorical):
                network.likelihood.require_known(steps.values[hidden].numpy())
            losses = _learning.feature_losses(network, network.decode(mean)[0], steps.values)
            total, count = total - float(losses[hidden].sum()), count + int(hidden.sum())
        if not count:
            raise ValueError("There is nothing to score: no known value is unobserved.")
        return total / count

    def _describe(self, fitted: FittedBelief) -> dict[str, Any]:
        kind = type(fitted.network.likelihood).__name__.lower()
        shape, curve = fitted.network.design.shape, fitted.curve.tolist()
        return {
            "loss_curve_": curve,
            "likelihood_": kind,
            "observation_shape_": shape,
            "plan_": fitted.network.design,
        }

    def _fitted_state(self) -> dict[str, Any]:
        network = self._fitted.network
        return {
            "design": {key: encode(value) for key, value in asdict(network.design).items()},
            "likelihood": {key: t.numpy() for key, t in vars(network.likelihood).items()},
            "weights": {key: t.numpy() for key, t in network.state_dict().items()},
            "curve": self._fitted.curve,
        }

    @default_torch()
    def _from_state(self, state: dict[str, Any]) -> FittedBelief:
        design = Design(**{key: decode(value) for key, value in state["design"].items()})
        layers = (
            design.encoder_layers,
            design.fusion_layers,
            design.decoder_layers,
            design.conv_layers,
        )
        sound = design.image_layers in IMAGE_LAYERS and max(map(len, layers)) <= MAX_LAYERS
        sound = sound and math.isfinite(design.fill_value or 0)
        require(sound and min(design.shape, default=1) > 0, "the design")
        n_features = math.prod(design.shape)
        array(
            state["weights"], "baseline", (None, n_features)
        )  # so the shape is no larger than this
        network = BeliefNetwork(design, _read_likelihood(state["likelihood"], n_features))
        shapes = {key: tuple(t.shape) for key, t in network.state_dict().items()}
        require(state["weights"].keys() == shapes.keys(), "the list of weights")
        weights = {key: array(state["weights"], key, shape) for key, shape in shapes.items()}
        network.load_state_dict(
            {k: torch.tensor(w).float() for k, w in weights.items()}, assign=True
        )
        return FittedBelief(network.requires_grad_(False), array(state, "curve", (None,)))


def _read_likelihood(state: dict[str, Any], n_features: int) -> Likelihood:
    if "levels" in state:
        levels = array(state, "levels", (None,))
        require(len(levels) > 1 and (np.diff(levels) > 0).all(), "the list of levels")
        return Categorical(torch.tensor(levels))
    return Gaussian(
        *(torch.tensor(array(state, key, (n_features,))) for key in ("center", "scale"))
    )


def _checked(data: Any) -> Trajectories:
    if not isinstance(data, Trajectories):
        raise TypeError(
            f"Expected Trajectories, as from collect_trajectories; got a {type(data).__name__}."
        )
    return data


class SeqPOVAE(BeliefModel):
    """A recurrent filter from partial observations and actions to a belief about all features.

    It is the sequential partially observed VAE of Yin et al. (2020). Training needs the hidden
    values, which `collect_trajectories` records; a fitted model reads only the observed ones.

    Parameters
    ----------
    n_components : int, default=16
        The size of the belief.
    n_hidden : int, default=128
        The size of the LSTM.
    encoder_layers : tuple of int, default=(64,)
        The dense layers that read an observation.
    fusion_layers : tuple of int, default=(64,)
        The dense layers that join it with the action.
    decoder_layers : tuple of int, default=(128,)
        The dense layers from a belief to the features.
    image_layers : {"auto", "cosine", "convolutional", "dense"}, default="auto"
        How an observation with two or three axes is read and drawn. "cosine" keeps 12 × 12 low
        frequencies, which is fast and loses fine detail. "dense" treats it as a vector. "auto" is
        "cosine" where two axes are at least 24 long, and otherwise "dense".
    conv_layers : tuple of int, default=(32, 32, 32)
        With ``image_layers="convolutional"``, the number of filters in each layer that reads an
        image. Each halves its sides.
    fill_value : float, optional
        If given, the encoder reads unscaled values with this where they are hidden, as in the
        paper. By default it reads scaled values and the mask.
    likelihood : {"auto", "gaussian", "categorical"}, default="auto"
        "auto" is categorical if all the features together take at most 16 values.
    beta : float, default=0.01
        The weight of the KL term.
    n_steps_ahead : int, default=1
        The decoder also predicts the features this many steps later, so that the belief holds rates
        of change. 0 is the paper's model.
    max_iter : int, default=60
        Iterations of 25 batches.
    batch_size : int, default=32
        Episodes in a batch.
    learning_rate : float, default=0.005
        Adam's highest rate.
    verbose : int, default=0
        Above 0, show a progress bar.
    random_state : int, RandomState or Generator, optional
        Seeds the training.

    Attributes
    ----------
    loss_curve_ : list of float
        The training loss of each iteration, in nats a step.
    plan_ : object
        The layers and sizes in use. Print it. Its fields are private, and may change.
    likelihood_ : str
        The likelihood in use.
    observation_shape_ : tuple of int
        Of the observations seen in `fit`.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from skeddi.rl import collect_trajectories
    >>> data = collect_trajectories(gym.make("skeddi/SepsisAcquisition-v0"), 20, random_state=0)
    >>> SeqPOVAE(max_iter=1).fit(data).impute(data).shape == data.values.shape
    True
    """

    def __init__(
        self,
        *,
        n_components: int = 16,
        n_hidden: int = 128,
        encoder_layers: Sequence[int] = (64,),
        fusion_layers: Sequence[int] = (64,),
        decoder_layers: Sequence[int] = (128,),
        image_layers: str = "auto",
        conv_layers: Sequence[int] = (32, 32, 32),
        fill_value: float | None = None,
        likelihood: str = "auto",
        beta: float = 0.01,
        n_steps_ahead: int = 1,
        max_iter: int = 60,
        batch_size: int = 32,
        learning_rate: float = 0.005,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.n_hidden = n_hidden
        self.encoder_layers = encoder_layers
        self.fusion_layers = fusion_layers
        self.decoder_layers = decoder_layers
        self.image_layers = image_layers
        self.conv_layers = conv_layers
        self.fill_value = fill_value
        self.likelihood = likelihood
        self.beta = beta
        self.n_steps_ahead = n_steps_ahead
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.verbose = verbose
        self.random_state = random_state


class NonSeqZI(BeliefModel):
    """The baseline: a VAE of one zero-filled step, with no memory and no actions.

    Its other parameters, its attributes and its methods are those of `SeqPOVAE`.

    Parameters
    ----------
    loss : {"full", "partial"}, default="full"
        Whether training scores all the features, or the observed ones alone.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from skeddi.rl import collect_trajectories
    >>> data = collect_trajectories(gym.make("skeddi/SepsisAcquisition-v0"), 4, random_state=0)
    >>> NonSeqZI(max_iter=1).fit(data).likelihood_
    'categorical'
    """

    def __init__(
        self,
        *,
        loss: str = "full",
        n_components: int = 16,
        encoder_layers: Sequence[int] = (64, 64),
        decoder_layers: Sequence[int] = (128,),
        image_layers: str = "auto",
        conv_layers: Sequence[int] = (32, 32, 32),
        fill_value: float | None = None,
        likelihood: str = "auto",
        beta: float = 0.01,
        max_iter: int = 60,
        batch_size: int = 32,
        learning_rate: float = 0.005,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.n_components = n_components
        self.encoder_layers = encoder_layers
        self.decoder_layers = decoder_layers
        self.image_layers = image_layers
        self.conv_layers = conv_layers
        self.fill_value = fill_value
        self.likelihood = likelihood
        self.beta = beta
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.verbose = verbose
        self.random_state = random_state
