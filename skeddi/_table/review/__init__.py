"""The one review of a table at `fit`. `table.py` runs it, and `findings.py` words its refusal.

Where one reading of a column is clearly right, the review takes it and notes it. Where two are
plausible, it goes on with the likelier one to find what else is unclear, and then refuses.
"""
