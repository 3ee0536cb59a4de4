"""The multiple-imputation benchmark measures what it says, with or without R."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from benchmarks import inference, mice
from benchmarks.__main__ import main
from benchmarks.runs import read
from skeddi._training import sizes


@pytest.mark.parametrize(
    ("name", "model", "formula", "term"),
    [
        ("linear", smf.ols, "y ~ x", "x"),
        ("quadratic", smf.ols, "y ~ x + I(x ** 2)", "I(x ** 2)"),
        ("interaction", smf.ols, "y ~ x * z", "x:z"),
        ("logistic", smf.logit, "y ~ x + z", "x"),
    ],
)
def test_a_study_pools_the_coefficient_that_it_names(name, model, formula, term):
    table = inference.study(name, 0)
    assert 0.3 < table["x"].isna().mean() < 0.5
    fit, pooled = model(formula, table).fit(), inference.pool_draws(name, [table.dropna()] * 2)
    assert (pooled.estimate, pooled.std_error) == pytest.approx((fit.params[term], fit.bse[term]))


def test_the_energy_score_pairs_no_draw_with_itself():
    draws = np.array([[[0.0, 0]], [[3, 4]], [[6, 8]]])
    assert inference.energy_score(draws, np.zeros((1, 2))) == pytest.approx([5 - 20 / 3 / 2])


def test_the_energy_report_compares_with_the_better_peer(tmp_path):
    scores = {"plain": 1.0, "mice_pmm": 4.0, "mice_cart": 2.0}
    lines = [{"table": "boston", "split": 0, "method": m, "score": s} for m, s in scores.items()]
    lines.append({"table": "boston", "split": 1, "method": "mice_cart", "score": 9.0})
    (tmp_path / "energy.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "**0.500**" in inference.report_energy(tmp_path)


def test_without_r_the_command_skips_mice(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(sizes, "_iterations", lambda *args: 1)
    monkeypatch.setattr(inference, "IMPUTERS", {"plain": inference.IMPUTERS["plain"]})
    monkeypatch.setattr(inference, "STUDIES", {"linear": inference.STUDIES["linear"]})
    monkeypatch.setattr(inference, "REPETITIONS", {"linear": 1})
    monkeypatch.setattr(inference, "AT_A_TIME", 1)
    for name in ("concrete", "credit"):
        table = inference.study("linear", 0).dropna()[:60].assign(target=np.arange(60))
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    arguments = ["uncertainty", "--parts", *inference.PARTS, "--tables", "concrete", "credit"]
    main([*arguments, "--splits", "1", "--data-dir", str(tmp_path), "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "Skipping mice: Rscript is not on PATH" in printed
    assert "| linear, plain |" in printed
    for part in inference.PARTS:
        assert [line["method"] for line in read(tmp_path / f"{part}.jsonl")] == ["plain"]


@pytest.mark.slow
def test_mice_returns_each_table_with_its_labels_and_observed_values():
    if not mice.available():
        pytest.skip("needs R with mice")
    table = inference.study("logistic", 0).rename(columns={"x": "an x"})[::-1]
    table = table.assign(y=table["y"].map({0: "no", 1: "NA"}).mask(table["z"] > 1))
    tables = [table, inference.study("linear", 1)]
    for given, imputed in zip(tables, mice.impute(tables, "default", 2, [0, 1]), strict=True):
        assert len(imputed.draws) == 2
        pd.testing.assert_frame_equal(imputed.draws[1].where(given.notna()), given)
