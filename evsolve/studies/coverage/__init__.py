"""How often the intervals hold the true probabilities, in samples simulated from a model."""
