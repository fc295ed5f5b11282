"""Phoneme recognition with several pronunciations a word, and keywords from text."""

from wakeheads.phonemes.graph import build_trellis
from wakeheads.phonemes.gtc import gtc_loss

__all__ = ["build_trellis", "gtc_loss"]
