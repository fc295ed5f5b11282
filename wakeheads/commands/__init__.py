"""Speech Commands classifiers, trained and tested with vocal-tract-length warps."""

from wakeheads.commands.classifiers import CLASSIFIERS, build_classifier

__all__ = ["CLASSIFIERS", "build_classifier"]
