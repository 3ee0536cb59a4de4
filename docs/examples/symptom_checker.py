"""Tell 40 diseases apart by asking about a few of 120 symptoms. The patients are made up."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

from skeddi import EDDISelector

rng = np.random.default_rng(0)
chances = rng.beta(2, 2, (40, 120)) * (rng.random((40, 120)) < 0.08) + 0.005
disease = rng.integers(40, size=5000)
X = pd.DataFrame(rng.random((5000, 120)) < chances[disease]).add_prefix("symptom ")
X_train, X_test, y_train, y_test = X[:4000], X[4000:], disease[:4000], disease[4000:]

selector = EDDISelector(budget=30, random_state=0).fit(X_train, y_train)

figure, axes = pyplot.subplots(layout="constrained")
for strategy in ("adaptive", "static"):
    stages = selector.set_params(strategy=strategy).staged_predict(X_test)
    accuracy = [(predicted == y_test).mean() for predicted in stages]
    axes.plot(range(1, 31), accuracy, label=strategy)
    print(f"{strategy:8} accuracy after 10, 20 and 30 questions:", np.round(accuracy[9::10], 2))
axes.set(xlabel="Questions", ylabel="Accuracy")
axes.legend()
figure.savefig("symptom_checker.png")

found = selector.set_params(strategy="adaptive", confidence=0.9).acquire(X_test)
accuracy = (found.predict() == y_test).mean()
print(f"Stopping when 90% sure: accuracy {accuracy:.2f} after {found.cost.mean():.1f} on average")
