"""Fill the gaps in a table with honest uncertainty, and choose what to measure next."""

from skeddi._files import load, save
from skeddi._imputer import BayesianPartialVAEImputer, PartialVAEImputer
from skeddi._inspection import CostAwareScorer, InformationCurve, information_curve
from skeddi._interview import Interview, Question
from skeddi._oracle import OracleError
from skeddi._plots import InformationCurveDisplay, InformationGainDisplay, QuestionOrderDisplay
from skeddi._pooling import PooledEstimate, pool
from skeddi._result import Acquisition
from skeddi._selector import EDDISelector
from skeddi._storage.versions import ModelFileError
from skeddi._version import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "Acquisition",
    "BayesianPartialVAEImputer",
    "CostAwareScorer",
    "EDDISelector",
    "InformationCurve",
    "InformationCurveDisplay",
    "InformationGainDisplay",
    "Interview",
    "ModelFileError",
    "OracleError",
    "PartialVAEImputer",
    "PooledEstimate",
    "Question",
    "QuestionOrderDisplay",
    "information_curve",
    "load",
    "pool",
    "save",
]

# A pickle names a class by its module. The public one lets the private modules move.
for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
