"""Experiments that compare skeddi with its peers. Nothing here is a stable API."""
