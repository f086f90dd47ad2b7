"""Workers and checkpoints."""
