"""The one rule for options that count frames, such as `context`, `window_shift` and `min_duration`.

Users give them in steps of 10 ms, the paper's frames, so a number is the same duration for every backbone.
Functions on arrays, and stored pools and heads, count the backbone's own frames.
"""

STEP_SECONDS = 0.01


def to_frames(steps: int, frame_seconds: float) -> int:
    """The nearest whole number of frames. Halves round up, and only no steps give no frames."""
    exact = round(steps * STEP_SECONDS / frame_seconds, 6)
    return max(int(exact + 0.5), 1) if steps else 0
