"""A protocol with a guaranteed sensitivity, as a scikit-learn estimator."""

from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from skeddi._base import StoredEstimator
from skeddi._flowchart.estimator import Flowchart
from skeddi._io.values import decode, encode
from skeddi._protocols import charts
from skeddi._protocols.calibration_rows import CalibrationRows
from skeddi._protocols.new_rows import check_new_rows
from skeddi._select.result import Acquisition
from skeddi._select.truth import Truth, find_positive
from skeddi._table.containers import Table, as_table
from skeddi._table.error_costs import read_error_costs
from skeddi._table.estimator import describe_columns
from skeddi._table.follow_up import FollowUp
from skeddi._table.subgroups import read_subgroups
from skeddi._table.targets import as_columns, classes_of, encode_known
from skeddi._utils.checks import check_number, seed_from
from skeddi._utils.messages import listing, warn
from skeddi._utils.state import State, array, require

_COLUMNS = ["positives", "missed", "sensitivity", "sensitivity_bound"]


@dataclass(frozen=True)
class Certified:
    protocol: Any  # a fitted selector or flowchart
    positive: int  # a position in its classes
    sensitivity: float  # as promised
    confidence: float
    n_trained: int  # 0 around a frozen estimator
    n_calibrated: int
    groups: list[Hashable]  # "all", and then those of `by`
    figures: np.ndarray  # (groups, _COLUMNS)

    def state(self) -> State:
        return vars(self) | {"groups": encode(self.groups)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        groups = decode(state["groups"])
        figures = array(state, "figures", (len(groups), len(_COLUMNS)))
        require(len(state["protocol"].classes_) == 2 and state["positive"] in (0, 1), "a class")
        return replace(cls(**state), groups=groups, figures=figures)


class RuleOut(StoredEstimator):
    """The cheapest protocol found that is certified to have a given sensitivity.

    It is certified on calibration rows, which the model has never seen. With probability
    `confidence`, the protocol has at least that `sensitivity` on new rows like those. That covers
    its questions, its stopping and its handling of missing answers. A row that lacks answers is
    ruled out only if a row given to `fit` lacked them too. It assumes that the rows are
    independent, so give each person one row. An earlier step of a Pipeline sees the calibration
    rows, so it must not learn from `y`.

    Parameters
    ----------
    estimator : EDDISelector, Flowchart or FrozenEstimator, of two classes
        Is cloned and fitted. With a frozen one, all rows are calibration rows, and must be new to
        it. A selector's cost of a miss is lowered while the guarantee holds. A flowchart is grown
        to discriminate among low risks, gets a risk threshold, and drops a question if all its
        leaves agree. The cost of a false positive comes from `error_costs`, or else is 100
        times the mean price of a question. With a `budget` or another rule for stopping and no
        `error_costs`, only the risk threshold is tuned.
    sensitivity : float, default=0.95
    confidence : float, default=0.95
    pos_label : label or None, default=None
        The class that must not be missed. None is the rarer one, or with `horizon` the event.
    calibration_size : float, default=0.35
        The share of the rows that is held out for calibration. A frozen estimator ignores it.
    random_state : int, RandomState, Generator or None, default=None
        Chooses those rows, and seeds a selector that has no `random_state` of its own.

    Attributes
    ----------
    estimator_ : EDDISelector or Flowchart
        A copy of the protocol. To change its settings, or to fit it again, ends that copy's
        guarantee, and leaves this `RuleOut` as it is.
    sensitivity_ : float
        The sensitivity on the calibration rows. They chose the protocol, so it is biased.
    sensitivity_bound_ : float
        The certified lower limit, which is at least `sensitivity`. With `by`, the groups' lowest.
    certificate_ : pandas.DataFrame
        For "all" and each group: the calibration rows that are `positives`, how many were
        `missed`, the `sensitivity` and the `sensitivity_bound`.
    classes_ : ndarray
    pos_label_ : label
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei (2021). Learn then Test. arXiv:2110.01052.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skeddi import EDDISelector, PartialVAEImputer, RuleOut
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> selector = EDDISelector(imputer=PartialVAEImputer(max_iter=2), budget=2)
    >>> rule = RuleOut(selector, sensitivity=0.9, random_state=0).fit(X, y)
    >>> rule.pos_label_, round(rule.sensitivity_bound_, 3)
    (0, 0.918)
    """

    _fitted: Certified
    _runtime = ()

    def __init__(
        self,
        estimator: Any,
        *,
        sensitivity: float = 0.95,
        confidence: float = 0.95,
        pos_label: Any = None,
        calibration_size: float = 0.35,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sensitivity = sensitivity
        self.confidence = confidence
        self.pos_label = pos_label
        self.calibration_size = calibration_size
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def fit(self, X: Any, y: Any, by: Any = None) -> Self:
        """Hold out rows, fit the estimator on the others, and certify a protocol.

        It warns if the only protocol that can be certified flags every row.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            With the selector's `horizon`, each row's event and time. The guarantee is then
            approximate, and assumes that within a group censoring does not depend on the row.
        by : column of `X`, array-like of shape (n_samples,) or None, default=None
            The guarantee then holds in all its levels at once, and in the rows where it is missing.
            All share one protocol, so `predict` does not need it.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If there are too few positives. It says how many are needed, before any training.
        """
        for name in ("sensitivity", "confidence", "calibration_size"):
            check_number(name, getattr(self, name), 0, 1, strict=True)
        seed = seed_from(self.random_state)
        frozen = isinstance(self.estimator, FrozenEstimator)
        model = self.estimator.estimator if frozen else self.estimator
        _check_kind(model, frozen=frozen)
        table = as_table(X)
        n_rows = table.shape[0]
        check_new_rows(self.estimator, table)

        horizon = model._fitted.horizon if frozen else _setting(model, "horizon")
        follow_up = None
        if horizon is not None:
            check_number("horizon", horizon, 0, strict=True)
            follow_up = FollowUp.read(y, horizon, n_rows)
        classes, truth = _read_classes(model, y, follow_up, n_rows, frozen=frozen)
        positive = self._find_positive(model, classes, truth, horizon, frozen=frozen)
        is_positive = truth == positive
        if follow_up is not None:
            is_positive &= ~follow_up.censored

        groups = read_subgroups(X, by) or [("all", np.arange(n_rows))]
        share = 1.0 if frozen else self.calibration_size
        promise = float(self.sensitivity), float(self.confidence)
        rows = CalibrationRows.choose(is_positive, groups, follow_up, share, promise, seed)
        label = classes.tolist()[positive]
        rows.check_enough(label, int(is_positive.sum()), share, grouped=by is not None)

        if not frozen:
            training = np.flatnonzero(~rows.held_out)
            model = _seeded(model, None if self.random_state is None else seed)
            _train(model, table.take(training).native, _take(y, training), positive, promise[0])
        protocol = _certified(model, positive, table, rows)

        def flags(positions: np.ndarray) -> np.ndarray:
            return np.asarray(protocol.predict(table.take(positions).native) == classes[positive])

        flagged = flags(rows.positives)
        if flagged.all() and flags(np.flatnonzero(rows.held_out)).all():
            _warn_of_flagging_everyone(model, rows)
        names, figures = _figures(rows, flagged, grouped=by is not None)
        sizes = int((~rows.held_out).sum()), int(rows.held_out.sum())
        self._adopt(Certified(protocol, positive, *promise, *sizes, names, figures))
        return self

    def _find_positive(
        self, model: Any, classes: np.ndarray, truth: np.ndarray, horizon: Any, *, frozen: bool
    ) -> int:
        counts = np.bincount(truth, minlength=2)
        positive = find_positive(classes, self.pos_label, counts, horizon)
        if frozen and self.pos_label is None and horizon is None:
            with _before_the_search(model):
                learnt = model.interview().predict_proba()
            if learnt[positive] > learnt[1 - positive]:
                raise ValueError(
                    f"The rarer class in y is {classes.tolist()[positive]!r}, but for the frozen "
                    "model it was the other. Say which must not be missed, by pos_label."
                )
        return positive

    @property
    def _protocol(self) -> Any:
        check_is_fitted(self)
        self._warn_of_changed_parameters()
        return self._fitted.protocol

    def predict(self, X: Any) -> np.ndarray:
        """`pos_label_` for a row that is flagged, and the other class for one that is ruled out.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
            The answers if asked.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.asarray(self._protocol.predict(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`. The guarantee is for `predict`, not for these.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        return np.asarray(self.acquire(X).predict_proba())

    def acquire(self, X: Any) -> Acquisition:
        """The record of what each row is asked.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)

        Returns
        -------
        Acquisition
        """
        found: Acquisition = self._protocol.acquire(X)
        return found

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, which a rule-out protocol trades for sensitivity. See `acquisition_report`.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,) or None, default=None

        Returns
        -------
        float
        """
        return float(self._protocol.score(X, y, sample_weight))

    def _truth(self, y: Any, n_rows: int, sample_weight: Any) -> Truth:
        truth: Truth = self._protocol._truth(y, n_rows, sample_weight)
        return truth

    def _describe(self, fitted: Certified) -> dict[str, Any]:
        protocol = fitted.protocol
        columns = describe_columns(protocol._fitted.schema)
        index = pd.Index(fitted.groups, dtype=object, tupleize_cols=False)
        certificate = pd.DataFrame(fitted.figures, index, _COLUMNS)
        return {name: value for name, value in columns.items() if name.endswith("_in_")} | {
            "estimator_": copy(protocol),  # what is done to it must not reach the certified one
            "classes_": protocol.classes_,
            "pos_label_": protocol.classes_.tolist()[fitted.positive],
            "sensitivity_": float(certificate["sensitivity"].iloc[0]),
            "sensitivity_bound_": float(certificate["sensitivity_bound"].iloc[0]),
            "certificate_": certificate.astype({"positives": int, "missed": int}),
        }

    def _from_state(self, state: State) -> Certified:
        return Certified.from_state(state)


def _check_kind(model: Any, *, frozen: bool) -> None:
    if not isinstance(model, Flowchart):
        from skeddi._select.selector import EDDISelector  # it imports torch

        if not isinstance(model, EDDISelector):
            raise TypeError(
                f"estimator must be an EDDISelector or a Flowchart, frozen or not; got {model!r}."
            )
    if frozen:
        check_is_fitted(model)
    if not model._classifies:
        raise ValueError(
            "RuleOut needs a target of two classes, but the estimator is a regression."
        )


def _setting(model: Any, name: str) -> Any:
    """A parameter of a selector, or of a flowchart's."""
    selector = model.selector if isinstance(model, Flowchart) else model
    return getattr(selector, name, None)


def _read_classes(
    model: Any, y: Any, follow_up: FollowUp | None, n_rows: int, *, frozen: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The two classes, and each row's position in them."""
    labels = y if follow_up is None else follow_up.labels
    names, targets = as_columns(labels, n_rows)
    if frozen:
        classes = model._fitted.classes
    elif follow_up is not None:
        classes = [np.array([False, True])]
    else:
        classes = classes_of(names, targets)
    if len(classes) != 1:
        raise ValueError(f"RuleOut needs one target, but there are {len(classes)}.")
    if len(classes[0]) != 2:
        raise ValueError(
            "Only binary classification is supported: RuleOut needs two classes, but there are "
            f"{listing(classes[0])}. Join those that must not be missed into one, and the rest."
        )
    if frozen and isinstance(model, Flowchart):
        costs = model._fitted.error_costs
    else:
        given = _setting(model, "error_costs")
        costs = None if given is None else read_error_costs(given, [0], classes)
    if costs and costs.actions[0] is not None:
        raise ValueError(
            "RuleOut flags a row or rules it out, so it cannot choose among the actions "
            f"{listing(costs.actions[0])}. Give error_costs by class."
        )
    return classes[0], encode_known(labels, n_rows, [0], classes)[:, 0]


def _seeded(model: Any, seed: int | None) -> Any:
    """A clone, whose selector has a `random_state` if `seed` is one."""
    from skeddi._select.selector import EDDISelector

    model = clone(model)
    if isinstance(model, Flowchart) and model.selector is None:
        model.selector = EDDISelector()
    selector = model.selector if isinstance(model, Flowchart) else model
    if isinstance(selector, EDDISelector) and selector.random_state is None:
        selector.random_state = seed
    return model


def _before_the_search(model: Any) -> AbstractContextManager[Any]:
    """The search replaces a selector's `error_costs`, so what it spends under those is no news."""
    if isinstance(model, Flowchart) or model.error_costs is None:
        return nullcontext()
    from skeddi._select.rehearsal import shortfalls_held_back  # it imports torch

    return shortfalls_held_back()


def _train(model: Any, X: Any, y: Any, positive: int, sensitivity: float) -> None:
    if isinstance(model, Flowchart) and not charts.has_fixed_questions(model):
        model._fit(X, y, None, (positive, sensitivity))
    else:
        with _before_the_search(model):
            model.fit(X, y)


def _take(y: Any, rows: np.ndarray) -> Any:
    if hasattr(y, "to_frame"):
        y = y.to_frame()
    return as_table(y, "y").take(rows).native if hasattr(y, "columns") else np.asarray(y)[rows]


def _certified(model: Any, positive: int, table: Table, rows: CalibrationRows) -> Any:
    """The positive calibration rows must not shape what they test. Any other row may."""
    positives = table.take(rows.positives)
    others = np.setdiff1d(np.arange(table.shape[0]), rows.positives)
    supporting = table.take(others) if len(others) else None
    if isinstance(model, Flowchart):
        return charts.certified(model, positive, positives, supporting, rows.tests, table)
    from skeddi._protocols import selectors  # it imports torch

    return selectors.certified(model, positive, positives, supporting, rows.tests)


def _warn_of_flagging_everyone(model: Any, rows: CalibrationRows) -> None:
    test = min(rows.tests, key=lambda test: test.allowed_misses)
    group = f" in the group {test.name!r}" if len(rows.tests) > 1 else ""
    remedies = "more positive rows, better or cheaper tests, or a lower sensitivity"
    if isinstance(model, Flowchart):
        remedies = f"a higher max_leaves than {model.max_leaves}, {remedies}"
    warn(
        f"The only protocol that could be certified at a sensitivity of {test.sensitivity:g} flags "
        f"everyone, so it rules nobody out. It could miss {test.allowed_misses or 'none'} of the "
        f"{len(test.rows):,} positive calibration rows{group}. It needs {remedies}."
    )


def _figures(
    rows: CalibrationRows, flagged: np.ndarray, *, grouped: bool
) -> tuple[list[Hashable], np.ndarray]:
    """The names and the lines of `certificate_`, from the positives that are `flagged`."""
    lines = [("all", np.arange(len(flagged)), min(test.bound for test in rows.tests))]
    if grouped:
        lines += [(test.name, test.rows, test.bound) for test in rows.tests]  # type: ignore[misc]
    figures = []
    for _, own, bound in lines:
        sensitivity = np.average(flagged[own], weights=rows.weights[own])
        figures.append([len(own), (~flagged[own]).sum(), sensitivity, bound])
    return [name for name, _, _ in lines], np.array(figures, float)
