"""The scikit-learn faces of a fitted model."""
