"""The online detector. Nothing here imports torch."""
