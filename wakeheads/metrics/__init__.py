"""Scores to alarms, operating points and curves. Scores and thresholds are integer millionths."""
