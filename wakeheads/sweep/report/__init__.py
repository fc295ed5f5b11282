"""A sweep's self-contained HTML report."""
