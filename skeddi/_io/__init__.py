"""Stored models: their state, the archive, `save` and `load`, and each released format."""

from skeddi._io import format1, format2
from skeddi._utils.state import UPGRADES

UPGRADES[1] = format1.upgrade
UPGRADES[2] = format2.upgrade
