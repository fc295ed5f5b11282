"""Candidates, window features, the linear head and its trainer."""
