"""Frames to arrays and back: column kinds, bins, and the messages for bad input."""
