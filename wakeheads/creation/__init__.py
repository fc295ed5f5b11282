"""A detector for any phrase: distilling the always-on encoder, `create` and `adapt`."""
