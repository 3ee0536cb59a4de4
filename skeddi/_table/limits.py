"""The largest tables that skeddi accepts."""

MAX_COLUMNS = 5_000
MAX_LEVELS = 20_000  # in one column
MAX_TOTAL_LEVELS = 50_000  # over all categorical columns
MAX_CLASSES = 1_000
MAX_MAGNITUDE = 1e150  # squares of larger numbers overflow
