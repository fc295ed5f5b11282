from wakeheads.training.examples import set_cmvn  # noqa: F401
