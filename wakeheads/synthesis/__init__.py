"""A labelled corpus for any phrase, from text-to-speech."""
