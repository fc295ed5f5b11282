"""Phoneme recognition with several pronunciations a word, and keywords from text."""

from wakeheads.phonemes.gtc import gtc_loss

__all__ = ["gtc_loss"]
