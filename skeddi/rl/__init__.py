"""Reinforcement learning in which observations cost something. Importing it registers the tasks."""

from importlib.util import find_spec as _find_spec

if _find_spec("gymnasium") is None:
    raise ModuleNotFoundError(
        "skeddi.rl needs gymnasium. Install skeddi with its 'rl' extra: pip install '.[rl]' in its "
        "clone.",
        name="gymnasium",
    )

from skeddi.rl import _registration
from skeddi.rl._belief import BeliefObservation, VectorBeliefObservation
from skeddi.rl._models import NonSeqZI, SeqPOVAE
from skeddi.rl._trajectories import Trajectories, collect_trajectories
from skeddi.rl._wrappers import ActiveFeatureAcquisition, VectorActiveFeatureAcquisition

__all__ = [
    "ActiveFeatureAcquisition",
    "BeliefObservation",
    "NonSeqZI",
    "SeqPOVAE",
    "Trajectories",
    "VectorActiveFeatureAcquisition",
    "VectorBeliefObservation",
    "collect_trajectories",
]

# Pickles and environment specs name a class by its module. The public one lets the others move.
for _name in __all__:
    globals()[_name].__module__ = __name__
del _name

_registration.register_tasks()
