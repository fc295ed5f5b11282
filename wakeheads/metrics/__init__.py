"""The whole evaluator, on arrays: alarms, operating points, curves, intervals, and thresholds for use."""

from wakeheads.metrics.points import OperatingPoint, alarm_budget, caveats
from wakeheads.metrics.thresholds import Tail, Threshold, estimate_tail, pick_threshold, to_logits, to_scores
from wakeheads.metrics.trials import Trials, by_group, frr_at_fa, negative_hours
from wakeheads.metrics.uncertainty import frr_interval, paired_test
from wakeheads.metrics.walk import find_alarms

__all__ = [
    "OperatingPoint",
    "Tail",
    "Threshold",
    "Trials",
    "alarm_budget",
    "by_group",
    "caveats",
    "estimate_tail",
    "find_alarms",
    "frr_at_fa",
    "frr_interval",
    "negative_hours",
    "paired_test",
    "pick_threshold",
    "to_logits",
    "to_scores",
]
