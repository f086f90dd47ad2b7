"""The batched solver."""
