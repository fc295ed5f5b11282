"""Augmentation, losses, and the one training loop that every network uses."""
