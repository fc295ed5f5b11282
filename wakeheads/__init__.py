"""Context-enriched heads for wake-word detection."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeheads.stream.detector import Detection, Detector

__all__ = ["Detection", "Detector"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'wakeheads' has no attribute {name!r}")
    from wakeheads.stream import detector

    return getattr(detector, name)
