"""Training: batches and masks, the objective, the skorch loop and its callbacks."""
