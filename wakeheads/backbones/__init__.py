"""wekws's networks in torch, and reading their checkpoints."""
