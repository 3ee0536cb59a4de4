"""skeddi on the breast cancer table, with a fifth of its cells removed."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skeddi import EDDISelector, InformationCurveDisplay, PartialVAEImputer

complete, y = load_breast_cancer(return_X_y=True, as_frame=True)
y = y.map({0: "malignant", 1: "benign"})
X = complete.mask(np.random.default_rng(0).random(complete.shape) < 0.2)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

print("Imputation error on held-out rows, in standard deviations (lower is better)")
scaler = StandardScaler().fit(X_train)
iterative = IterativeImputer(tol=0.05, max_iter=30).fit(scaler.transform(X_train))
filled = {
    "IterativeImputer": scaler.inverse_transform(iterative.transform(scaler.transform(X_test))),
    "PartialVAEImputer": PartialVAEImputer(random_state=0).fit(X_train).transform(X_test),
}
for name, table in filled.items():
    errors = ((table - complete.loc[X_test.index]) / complete.std()).where(X_test.isna())
    print(f"  {name:18} {np.sqrt((errors**2).mean()).mean():.3f}")

pipeline = make_pipeline(PartialVAEImputer(random_state=0), StandardScaler(), LogisticRegression())
scores = cross_val_score(pipeline, X, y, cv=3)
print(f"\nCross-validated accuracy of a Pipeline: {scores.mean():.3f}")

selector = EDDISelector(budget=10, random_state=0).fit(X_train, y_train)
display = InformationCurveDisplay.from_estimator(selector, X_test, y_test)
display.figure_.savefig("demo.png", dpi=110)

trail = selector.set_params(confidence=0.98).acquire(X_test).to_frame()
lengths = trail.groupby("row").size()
for label, row in (("A clear case", lengths.idxmin()), ("A hard case", lengths.idxmax())):
    print(f"\n{label}: patient {X_test.index[row]}, whose tumour is {y_test.iloc[row]}")
    lines = trail.loc[trail["row"] == row, ["question", "answer", "prediction", "confidence"]]
    print(lines.to_string(index=False, float_format="{:.3f}".format))

print("\nSaved demo.png: accuracy against features acquired, for the three strategies.")
