import json
import pickle

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.frozen import FrozenEstimator

from skeddi import Flowchart, LongitudinalImputer, Questionnaire, RuleOut, recalibrated, save
from skeddi._utils.state import FORMAT_VERSION
from skeddi.rl import NonSeqZI, SeqPOVAE
from tests.golden import FOLDER, NearestMean, episodes, forms, outputs, tables
from tests.golden.held_out import measurements
from tests.helpers import (
    clinic,
    hide,
    quick_bayesian,
    quick_imputer,
    quick_selector,
    ward,
)

SMALL = {"n_hidden": 8, "n_components": 2}
SMALLEST = SMALL | {"n_networks": 1}


def action_costs(classes):
    """Its labels are objects, since pandas 2 cannot unpickle the text dtype of pandas 3."""
    actions = pd.Index(["home", "observe", "admit"], dtype=object)
    return pd.DataFrame([[0, 8, 40], [40, 8, 0]], pd.Index(classes, dtype=object), actions)


def mechanisms():
    """Models in which a part that few tables need moves the outputs for the golden rows."""
    jumping = measurements(3000)
    jumping["sodium"] += 25 * (jumping["age"] < 42)
    cut_off = measurements(600)
    cut_off["lactate"] = cut_off["lactate"].where(cut_off["age"] < 60)
    limits = {"min_value": {"sodium": 138}, "max_value": {"lactate": 1.2}}
    linear = measurements(300)
    sign = np.where(linear["sodium"] / 3 + linear["lactate"] / 0.2 > 140 / 3 + 5, "ill", "well")
    return {
        "jump": quick_imputer(**SMALL).fit(hide(jumping, 0.1)),
        "frontier": quick_imputer(**SMALL).fit(cut_off),
        "bounded": quick_imputer(**limits, **SMALL).fit(hide(measurements(300), 0.1)),
        "gaussian_exit": quick_imputer(max_iter="auto", **SMALL).fit(hide(measurements(20_000))),
        "logistic": quick_selector(imputer=quick_imputer(max_iter=6, **SMALL)).fit(linear, sign),
    }


def reviewed(X):
    """A model of a table as people save it."""
    typed = X.assign(
        smoker=X["smoker"].mask(X.index % 5 == 0, "Yes").mask(X.index % 7 == 0, "?"),
        fever=X["fever"].where(X["fever"].eq(True)),
        admitted=X["admitted"].dt.strftime("%Y-%m-%d"),
    )
    return {"reviewed": quick_imputer(**SMALL).fit(typed)}


def protocols():
    """Models that are certified, recalibrated, of a censored y, or that decide among actions."""
    X, y = clinic(300)
    X = hide(X.assign(admitted=pd.date_range("2024-01-01", periods=300)), 0.1)
    time = np.random.default_rng(0).exponential(np.where(y == "ill", 2, 20))
    follow_up = pd.DataFrame({"died": X.index % 5 > 0, "time": time})
    actions = action_costs(["well", "ill"])
    small = {"imputer": quick_imputer(**SMALL)}
    promise = {"sensitivity": 0.8, "pos_label": "ill", "random_state": 0}
    censored = quick_selector(horizon=5, budget=2, **small)
    triage = quick_selector(error_costs=actions, **small)
    site = np.where(X.index % 2, "north", "south")
    return {
        "rule_out": RuleOut(quick_selector(budget=2, **small), **promise).fit(X, y, by=site),
        "rule_out_chart": RuleOut(Flowchart(quick_selector(**small)), **promise).fit(X, y),
        "new_site": recalibrated(censored.fit(X, follow_up), X[:150], follow_up[:150]),
        "horizon_chart": Flowchart(censored, max_leaves=4).fit(X, follow_up),
        "actions_chart": Flowchart(triage, max_leaves=6).fit(X, y),
    }


def tied_visits():
    """A cycle, a cluster's constant, a baseline, and two columns that go one way."""
    rng = np.random.default_rng(0)
    subject, week = np.indices((40, 21))
    unit = (subject + (subject < 3) * (week > 10)) % 3
    kg = rng.uniform(55, 165, (40, 1)) + rng.exponential(0.5, week.shape).cumsum(1)
    columns = {
        "id": subject,
        "week": week,
        "sex": np.where(unit == 0, "f", "m"),
        "height": kg[:, :1].repeat(21, 1),
        "kg": kg,
        "pulse": 70 + 5 * np.sin(2 * np.pi * week / 7) + rng.normal(size=week.shape),
        "fever": np.where((rng.random(week.shape) < 0.05).cumsum(1) > 0, "yes", "no"),
        "unit": np.array(list("ABC"))[unit],
    }
    X = pd.DataFrame({name: x.ravel() for name, x in columns.items()})
    imputer = LongitudinalImputer(quick_imputer(**SMALL), subject="id", time="week")
    return {"tied_visits": imputer.fit(X)}


def imputers():
    """Of every relation and kind of column, of arrays by the other encoders, and with settings."""
    X = hide(measurements(60), 0.1)
    settings = quick_imputer(readout=False, **SMALLEST).fit(X).set_output(transform="pandas")
    with config_context(enable_metadata_routing=True):
        settings.set_fit_request(sample_weight="survey")
    bounded = quick_imputer(max_value={"sodium": "peak"}, **SMALLEST)
    coded = quick_imputer(missing_values={"falls": 999}, readout=False, **SMALLEST)
    skipping = quick_imputer(applies_if={"packs": {"smoker": "yes"}}, readout=False, **SMALLEST)
    return {
        "loose_relations": skipping.fit(tables.loosely_related(300)),
        "relations": bounded.fit(hide(tables.related(400), 0.1)),
        "readings": coded.fit(tables.readings(150)),
        "settings": settings.set_params(n_hidden=9),
    } | {
        encoder: quick_imputer(encoder=encoder, readout=False, **SMALLEST).fit(X.to_numpy())
        for encoder in ("pn", "zi", "zi_mask")
    }


def selectors():
    """A Bayesian one on few rows, and ones with panels that overlap, quotas, or an estimator."""
    X, y = clinic(60)
    X = X[["age", "smoker", "sodium", "lactate"]]
    panels = quick_selector(
        imputer=quick_imputer(**SMALLEST),
        feature_groups={"basic": ["sodium"], "full": ["sodium", "lactate"]},
        costs={"basic": 1, "full": 3, "smoker": 1},
        known_features=["age"],
        budget=3,
    )
    two_targets = pd.DataFrame({"outcome": y, "fever": clinic(60)[0]["fever"]})
    bayesian = quick_bayesian(n_weight_samples=2, **SMALL)
    frozen = FrozenEstimator(quick_imputer(**SMALLEST).fit(X.assign(outcome=y)))
    quotas = quick_selector(imputer=frozen, quotas={"talk": (["age", "smoker"], 1)}, mean_budget=2)
    return {
        "bayesian_selector": quick_selector(imputer=bayesian).fit(X, y),
        "quotas": quotas.fit(X, y),
        "panels": panels.fit(X, two_targets, sample_weight=1 + X.index % 2),
        "wrapped": quick_selector(NearestMean(), imputer=quick_imputer(**SMALLEST)).fit(X, y),
    }


def forms_with_rules():
    """A flowchart of a number, and questionnaires with the rules that the others lack."""
    X, y = clinic(200)
    X = X.assign(admitted=pd.date_range("2024-01-01", periods=200))
    shared = {"imputer": quick_imputer(**SMALL), "known_features": ["smoker"]}
    rules = {"confidence": 0.95, "min_gain": 0.001, "mean_budget": 2, "strategy": "static"}
    time = np.random.default_rng(0).exponential(np.where(y == "ill", 2, 20))
    follow_up = pd.DataFrame({"died": X.index % 5 > 0, "time": time})
    actions = action_costs([False, True])
    number = quick_selector(task="regression", **shared)
    ruled = quick_selector(requires={"lactate": ["fever"]}, **rules, **shared)
    triage = quick_selector(horizon=5, error_costs=actions, **shared)
    return {
        "flowchart_number": Flowchart(number, max_leaves=6).fit(X, X["pain"] + X["lactate"]),
        "questionnaire_rules": Questionnaire(ruled).fit(X, y),
        "questionnaire_actions": Questionnaire(triage).fit(X, follow_up),
    }


def other_visits():
    """A skewed column that is read from earlier visits alone, and clusters without a time."""
    X = ward()
    skewed = X.assign(kg=70 * np.exp((X["kg"] - 74) / 12))
    past = LongitudinalImputer(
        quick_imputer(as_is=["id"], **SMALLEST), subject="id", time="week", direction="past"
    )
    return {
        "past_visits": past.fit(skewed),
        "clusters": LongitudinalImputer(quick_imputer(**SMALLEST), subject="id").fit(X),
    }


def write(estimator, path):
    if ".skeddi" in forms(path.stem):
        save(estimator, path.with_suffix(".skeddi"))
    if ".pickle" in forms(path.stem):
        path.with_suffix(".pickle").write_bytes(pickle.dumps(estimator, protocol=4))
    path.write_text(json.dumps(outputs(estimator)) + "\n")


def main():
    X, y = clinic(100)
    X = hide(X.assign(admitted=pd.date_range("2024-01-01", periods=100)), 0.1)
    ruled = clinic(400)[0].assign(admitted=pd.date_range("2024-01-01", periods=400))
    ruled["fever"] = (ruled["age"] > 55).astype("boolean")
    ruled["pain"] = ruled["pain"].where(ruled["smoker"] == "yes")
    ruled["sodium"] = 130 + ruled["sodium"] / 8 + 6 * (ruled["lactate"] - 1.2) ** 2
    clustered = pd.concat([X[:25]] * 8, ignore_index=True)
    clustered["sodium"] += np.random.default_rng(0).normal(size=200)
    clustered["lactate"] *= np.random.default_rng(1).uniform(0.9, 1.1, 200)
    shop = {"feature_groups": {"blood": ["sodium", "lactate"]}, "costs": {"blood": 2}, "budget": 3}
    paper = quick_imputer(encoder="pnp", readout=False, n_networks=1, **SMALL)
    decides = {"error_costs": {"ill": 60, "well": 20}, "requires": {"lactate": ["age"]}}
    decides |= {"mean_budget": 2, "planning": True}
    belief = {"encoder_layers": (4,), "decoder_layers": (4,), "n_components": 2, "max_iter": 1}
    belief |= {"random_state": 0}
    recurrent = belief | {"fusion_layers": (4,), "n_hidden": 4}
    estimators = {
        "decisions": quick_selector(imputer=quick_imputer(**SMALL), **decides).fit(X, y),
        "flowchart": Flowchart(quick_selector(**shop), max_leaves=6).fit(X, y),
        "questionnaire": Questionnaire(quick_selector(**shop)).fit(X, y),
        "longitudinal": LongitudinalImputer(quick_imputer(**SMALL), subject="id", time="week").fit(
            ward()
        ),
        "seq_cosine": SeqPOVAE(image_layers="cosine", **recurrent).fit(episodes((3, 13))),
        "seq_vector": SeqPOVAE(**recurrent).fit(episodes((4,))),
        "seq_filled": SeqPOVAE(fill_value=-10, **recurrent).fit(episodes((4,))),
        "nonseq": NonSeqZI(image_layers="convolutional", **belief).fit(episodes((5, 3, 2))),
        "imputer": quick_imputer(add_indicator=True, **SMALL).fit(X),
        "mixtures": quick_imputer(max_iter=6, **SMALL).fit(clustered),
        "regression": quick_selector(
            imputer=quick_imputer(max_iter=6, **SMALL), task="regression"
        ).fit(X, 3.0 * (clinic(100)[0]["age"] % 10 > 4)),
        "rules": quick_imputer(applies_if={"pain": {"smoker": "yes"}}, **SMALL).fit(
            hide(ruled, 0.1)
        ),
        "bayesian": quick_bayesian(n_weight_samples=2, **SMALL).fit(X),
        "selector": quick_selector(imputer=quick_imputer(**SMALL), **shop).fit(X, y),
        "stacked": quick_selector(imputer=quick_imputer(max_iter=6, **SMALL)).fit(X, y),
        "look_ahead": quick_selector(
            imputer=quick_imputer(max_iter=6, **SMALL), gain_head=False
        ).fit(X, y),
        "paper": quick_selector(imputer=paper, task="regression", reward="latent", **shop).fit(
            X, clinic(100)[0]["sodium"]
        ),
    }
    folder = FOLDER / f"format{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    estimators |= mechanisms() | reviewed(X) | tied_visits() | protocols()
    estimators |= imputers() | selectors() | forms_with_rules() | other_visits()
    for name, estimator in estimators.items():
        if not (path := folder / f"{name}.json").exists():
            write(estimator, path)


if __name__ == "__main__":
    main()
