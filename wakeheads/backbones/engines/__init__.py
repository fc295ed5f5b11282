"""The ways to run a frozen backbone: compiled for the CPU, in torch, or by the user's own code."""
