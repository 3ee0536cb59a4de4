"""How much a row needs more questions, so that `mean_budget` can go to those that need it most.

    urgency = max over k of (what the best k questions save) / (what they cost)

It is a quick form of `decision.py`: it goes by the gains alone, and looks ahead to no answer.
"""

import numpy as np

from skeddi._acquisition.base import Step
from skeddi._acquisition.beliefs import beliefs_at
from skeddi._acquisition.follow_ups import HORIZON, LATER_PRICE
from skeddi._acquisition.shortlist import Shortlist

# They are part of the stored format.
OVERLAP = 0.7  # what is left of a question's strength for each one before it
UNCERTAINTY_WEIGHT = 1e-3  # orders the rows whose decision the next questions cannot change


def urgency(step: Step) -> np.ndarray:
    """(rows,) the most that the next few questions save for each unit of their price."""
    shortlist = Shortlist.of(step, HORIZON)
    beliefs = beliefs_at(step)

    # (rows, listed). Column k of `saved` and of `paid` is for the questions up to k together.
    nats = shortlist.take(step.promise) * shortlist.allowed / len(beliefs)  # about each target
    discount = OVERLAP ** np.arange(nats.shape[1])
    saved = np.zeros(nats.shape)
    uncertainty_removed = np.zeros(nats.shape)
    for risk, p in beliefs:
        share = risk.share(p[:, None], nats)
        strengths = risk.strength(p[:, None], share) * discount
        saved += risk.saving(p, strengths.cumsum(1))
        uncertainty_removed += risk.uncertainty(p)[:, None] * share

    prices = shortlist.take(step.prices)
    paid = LATER_PRICE * prices.cumsum(1) + (1 - LATER_PRICE) * prices[:, :1]  # the first in full
    worth = saved + UNCERTAINTY_WEIGHT * uncertainty_removed
    return np.asarray((worth / paid.clip(min=1e-100)).max(1))
