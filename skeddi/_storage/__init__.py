"""The versioned state behind pickle, joblib, `save` and `load`."""
