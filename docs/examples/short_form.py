"""Score five scales from a few of their 40 items. The answers are made up."""

import numpy as np
import pandas as pd

from skeddi import EDDISelector, QuestionOrderDisplay

rng = np.random.default_rng(0)
names = ["calm", "curious", "orderly", "sociable", "warm"]
items_of = {name: [f"{name} {k}" for k in range(1, 9)] for name in names}
traits = rng.normal(size=(1500, 5)) + 0.4 * rng.normal(size=(1500, 1))
answers = 3.5 + traits.repeat(8, 1) * rng.uniform(0.5, 1.1, 40) + rng.normal(size=(1500, 40))
X = pd.DataFrame(answers.round().clip(1, 6), columns=np.concatenate([*items_of.values()]))
y = pd.DataFrame({name: X[items].mean(axis=1) for name, items in items_of.items()})
X_train, X_test, y_train, y_test = X[:1200], X[1200:], y[:1200], y[1200:]

quotas = {name: (items, 2) for name, items in items_of.items()}
selector = EDDISelector(task="regression", max_std=0.4, quotas=quotas, random_state=0)
found = selector.fit(X_train, y_train).acquire(X_test)

print(f"{found.cost.mean():.1f} of 40 items on average\n")
error = np.sqrt(np.square(found.predict() - y_test).mean())
stated = found.summary().filter(like="_std").mean().to_numpy()
print(pd.DataFrame({"stated deviation": stated, "distance to the full form": error}).round(2))

QuestionOrderDisplay.from_estimator(selector, X_test).figure_.savefig("short_form.png")
