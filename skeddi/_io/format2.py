"""Turn the state of format 2 into that of format 3."""

from skeddi._utils.state import State


def upgrade(state: State) -> State:
    return state
