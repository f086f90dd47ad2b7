"""The estimator's methods for inference on coefficients and probabilities."""


class InferenceMethods:
    """A base of `EvidentialLogisticRegression`. Each method imports what it needs when first called."""
