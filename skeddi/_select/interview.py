"""One person, one question at a time."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skeddi._acquisition.state import AcquisitionState
from skeddi._select.protocols import Guide
from skeddi._select.summary import results
from skeddi._table.codes import is_code
from skeddi._utils.messages import locate, unknown_name


@dataclass(frozen=True)
class Question:
    """What to ask next, and what answers it takes.

    Attributes
    ----------
    name
        A column's name (its position, for an array), or a group's.
    features : list
        The columns that still need an answer.
    gain : float
        What the answer is expected to tell about the target, in nats. 0 for one of
        `known_features`, which is asked regardless.
    cost : float
        What answering adds to the cost. 0 for the rest of a group that is partly answered.
    kinds : dict
        For each of `features`: "continuous", "integer", "temporal", "categorical" or "boolean".
    levels : dict
        For each of `features` that is a choice or a rating scale, its allowed answers.
    ranges : dict
        For each of `features` that is a quantity, its `min_value` and `max_value`, or else its
        usual range: the central 95% at `fit`, rounded. An answer may lie outside that.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skeddi import EDDISelector, PartialVAEImputer
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> selector = EDDISelector(imputer=PartialVAEImputer(max_iter=2), budget=2).fit(X, y)
    >>> question = selector.interview(skipped=list(X)[:3]).ask()
    >>> question.cost, question.ranges
    (1.0, {'petal width (cm)': (0.1, 2.4)})
    """

    name: Hashable
    features: list[Hashable]
    gain: float
    cost: float
    kinds: dict[Hashable, str]
    levels: dict[Hashable, list[Any]]
    ranges: dict[Hashable, tuple[Any, Any]]


class Interview:
    """The questions of one row, from `interview` of a selector, a flowchart or a questionnaire.

    Its whole state is `answers` and `skipped`, so `selector.interview(answers, skipped)` rebuilds
    it. Every answer counts against the budget, whether it was asked for or volunteered, except
    those to `known_features`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skeddi import EDDISelector, PartialVAEImputer
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> selector = EDDISelector(imputer=PartialVAEImputer(max_iter=2), budget=2).fit(X, y)
    >>> interview = selector.interview()
    >>> while question := interview.ask():
    ...     interview.tell(question.name, X[question.name][0])
    >>> interview.cost, interview.stop_reason
    (2.0, 'budget')
    """

    def __init__(self, guide: Guide, answers: Any, skipped: Iterable[Any]) -> None:
        self._guide, self._fitted = guide, guide.fitted
        self._schema, self._questions = guide.fitted.schema, guide.questions
        self._feature_of = {int(j): feature for feature, j in enumerate(self._schema.modelled)}
        self._answers: dict[int, tuple[Any, float]] = {}  # by position: the entry, and its float
        self._skipped: dict[Hashable, list[int]] = {}  # by name: the positions
        if answers is not None and not hasattr(answers, "items"):
            raise TypeError(f"answers must be a dict from column to value; got {answers!r:.80}.")
        for name in [skipped] if isinstance(skipped, str) else () if skipped is None else skipped:
            self.skip(name)
        for name, value in () if answers is None else answers.items():
            if not _is_missing(value):
                self.tell(name, value)

    def __repr__(self) -> str:
        question, reason = self._next()
        status = f"next {question.name!r}" if question else f"stopped ({reason})"
        spent = f"{len(self._answers)} answered, {len(self._skipped)} skipped, cost {self.cost:g}"
        return f"<Interview: {spent}, prediction {np.asarray(self.predict()).tolist()!r}, {status}>"

    @property
    def answers(self) -> dict[Hashable, Any]:
        """A copy of the answers so far, by column, as they were read."""
        return {self._schema.names[j]: entry for j, (entry, _) in self._answers.items()}

    @property
    def skipped(self) -> list[Hashable]:
        """The columns and groups that will not be asked again."""
        return list(self._skipped)

    @property
    def cost(self) -> float:
        """What the answers so far have cost."""
        return float(self._state().cost[0])

    @property
    def stop_reason(self) -> str | None:
        """None until `ask` stops; then one of the reasons of an `Acquisition`."""
        return self._next()[1]

    def ask(self) -> Question | None:
        """The next question. Asking changes nothing.

        Returns
        -------
        Question, or None when it is time to stop
        """
        return self._next()[0]

    def candidates(self) -> pd.DataFrame:
        """Every question that is still unanswered, by name. The one that `ask` gives is first.

        Only a selector's interview has this.

        Returns
        -------
        pandas.DataFrame
            `cost` is what answering adds. `gain` is in nats. `value` is how much the answer is
            expected to lower the cost of errors and of later questions; it is NaN without
            `error_costs`. `barred` says why the question may not be asked now: "skipped",
            "not applicable", "budget", "quotas" (it would leave too little of the budget for them)
            or "requires <questions>". It is missing where nothing bars it. With `quotas`, a column
            of that name lists the unmet ones that the answer would count for.
        """
        return self._guide.candidates(self._state(), getattr(self.ask(), "name", None))

    def summary(self, coverage: float = 0.9) -> pd.Series:
        """The result so far, with each target under its name, like a line of an `Acquisition`'s.

        Parameters
        ----------
        coverage : float, default=0.9
            Of a regression's intervals.

        Returns
        -------
        pandas.Series
        """
        state = self._state()
        found = results(self._fitted, self._values(), self._guide.error_costs, coverage)
        spent = {"n_questions": self._guide.paid(state).sum(), "cost": self.cost}
        own = {name: column[0] for name, column in found.items()}
        return pd.Series(spent | {"stop_reason": self.stop_reason} | own, dtype=object)

    def tell(self, feature: Hashable, value: Any) -> None:
        """Give, correct or volunteer the answer for one column.

        Text is read as a person means it: " Yes" for the level "yes", "3.5" for a number. A code
        in the imputer's `missing_values` skips the column.

        Parameters
        ----------
        feature : name or position of a column
        value : object

        Raises
        ------
        ValueError
            If the answer is ambiguous or impossible. The interview stays as it was.
        """
        if feature in self._questions.names and feature not in self._schema.names:
            members = [self._schema.names[j] for j in self._positions(feature)]
            raise ValueError(f"{feature!r} is a group. Tell its columns one by one: {members}.")
        j = self._position(feature, "tell")
        is_blank = _is_missing(value) or (isinstance(value, str) and not value.strip())
        if is_blank and self._schema.columns[j].unticked is not None:
            value = self._schema.columns[j].unticked
        if _is_missing(value):
            raise ValueError(
                f"The answer for {feature!r} is {value!r}. If there is none, use skip."
            )
        codes = self._schema.columns[j].missing_codes
        if is_code(value.strip() if isinstance(value, str) else value, codes):
            self._leave_unanswered(j)
            return
        form = self._guide.form(self._feature_of[j]) if j in self._feature_of else None
        entry, evidence = (value, np.nan) if form is None else form.read(value)
        if form is not None and np.isnan(evidence) and self._guide.skips_unread:
            self._leave_unanswered(j)
            return
        self._answers[j] = entry, evidence
        if self._skipped.get(self._schema.names[j]) == [j]:
            del self._skipped[self._schema.names[j]]

    def _leave_unanswered(self, j: int) -> None:
        self._answers.pop(j, None)
        self._skipped[self._schema.names[j]] = [j]

    def skip(self, name: Hashable) -> None:
        """Never ask this column, or what is left of this group. Skipping costs nothing.

        Parameters
        ----------
        name : name of a group, or name or position of a column
        """
        if name in self._questions.names:
            positions = self._positions(name)
        else:
            try:
                positions = [self._position(name, "skip")]
            except ValueError:
                names = [*self._questions.names, *self._schema.names]
                raise unknown_name(name, names, "skip", "column or group") from None
            name = self._schema.names[positions[0]]
        if len(positions) == 1 and positions[0] in self._answers and name in self._schema.names:
            raise ValueError(f"{name!r} has been answered. To correct the answer, use tell.")
        self._skipped[name] = positions

    def predict(self) -> Any:
        """The prediction from the answers so far.

        Returns
        -------
        label or float, or ndarray of shape (n_targets,)
        """
        return self._fitted.predict(self._values(), self._guide.error_costs)[0]

    def predict_proba(self) -> Any:
        """The probability of each of `classes_`, from the answers so far.

        Returns
        -------
        ndarray of shape (n_classes,), or a list of one a target
        """
        found = self._fitted.predict_proba(self._values())
        return [p[0] for p in found] if isinstance(found, list) else found[0]

    def predict_interval(self, coverage: float = 0.9) -> tuple[Any, Any]:
        """For regression, the calibrated central interval.

        Parameters
        ----------
        coverage : float, default=0.9

        Returns
        -------
        lower, upper : float, or ndarray of shape (n_targets,)
        """
        lower, upper = self._fitted.predict_interval(self._values(), coverage)
        return lower[0], upper[0]

    def _position(self, key: Any, where: str) -> int:
        spelled = [str(name) for name in self._schema.names]
        if isinstance(key, str) and key not in self._schema.names and key in spelled:
            return spelled.index(key)  # JSON turns every key into a string
        return locate(key, self._schema.names, where)

    def _positions(self, question: Hashable) -> list[int]:
        members = self._questions.members[self._questions.names.index(question)]
        return [int(j) for j in self._schema.modelled[members]]

    def _values(self) -> np.ndarray:
        return self._guide.values(self._state(), 0)

    def _state(self) -> AcquisitionState:
        modelled = self._schema.modelled.tolist()
        values = np.array(
            [[self._answers[j][1] if j in self._answers else np.nan for j in modelled]]
        )
        state = AcquisitionState.knowing(values, np.isin(modelled, list(self._answers)))
        told = [self._feature_of[j] for j in self._answers if j in self._feature_of]
        state.step[0, told] = np.arange(1 - len(told), 1)
        skipped = [j for positions in self._skipped.values() for j in positions]
        state.unavailable[:] = np.isin(modelled, skipped) & ~state.acquired
        state.cost = self._guide.spent(state)
        return state

    def _next(self) -> tuple[Question | None, str | None]:
        questions = self._questions
        if isinstance(request := self._guide.next(self._state()), str):
            return None, request
        q, positions = request.question, self._schema.modelled[request.features]
        forms = {
            self._schema.names[j]: form
            for j in positions
            if (form := self._guide.form(self._feature_of[j]))
        }
        return Question(
            next(iter(forms)) if q is None else questions.names[q],
            list(forms),
            float(request.gains[0]),
            float(questions.costs[q]) if request.step else 0.0,
            kinds={key: form.column.kind for key, form in forms.items()},
            levels={key: list(form.levels) for key, form in forms.items() if form.levels},
            ranges={key: limits for key, form in forms.items() if (limits := form.range)},
        ), None


def _is_missing(value: Any) -> bool:
    return value is np.ma.masked or bool(pd.api.types.is_scalar(value) and pd.isna(value))
