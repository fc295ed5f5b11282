"""What the commands, the offline stages and the live detector must agree on."""

WINDOW_SHIFT = 50  # Frames that the count jumps after an alarm, as in wekws.
MAX_CONTEXT = 500  # Frames that a head may read on either side of a peak.
INT16_STEP = 2.0**-15  # One step of a 16-bit sample, as a float in ±1.
MAX_FLOAT_SAMPLE = 100.0  # Far past clipping, and far below samples that were scaled to ±32768.
DEFAULT_WHISPER = "openai/whisper-tiny"
