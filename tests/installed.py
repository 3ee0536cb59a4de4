"""The main job, for `installed.sh`, where skeddi is installed with no extra."""

import importlib
from importlib.resources import files

from sklearn.datasets import load_iris

import skeddi

assert "site-packages" in skeddi.__file__
assert files("skeddi").joinpath("py.typed").is_file()

X, y = load_iris(return_X_y=True, as_frame=True)
gappy = X.mask(X.index.to_numpy()[:, None] % 8 == range(4))
filled = skeddi.PartialVAEImputer(random_state=0).fit_transform(gappy)
assert (filled - X).abs().to_numpy().max() < 2

skeddi.save(skeddi.EDDISelector(budget=2, random_state=0).fit(gappy, y), "selector.skeddi")
selector = skeddi.load("selector.skeddi")
assert selector.score(X, y) > 0.9

for extra, attempt in {
    "plot": lambda: skeddi.InformationCurveDisplay.from_estimator(selector, X, y),
    "rl": lambda: importlib.import_module("skeddi.rl"),
}.items():
    try:
        attempt()
    except ImportError as error:
        assert f"[{extra}]" in str(error), error
    else:
        raise AssertionError(f"The extra {extra!r} is installed.")
