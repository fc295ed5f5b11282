"""What the offline stages and the live detector must agree on."""

WINDOW_SHIFT = 50  # Frames that the count jumps after an alarm, as in wekws.
MAX_FLOAT_SAMPLE = 100.0  # Far past clipping, and far below samples that were scaled to ±32768.
