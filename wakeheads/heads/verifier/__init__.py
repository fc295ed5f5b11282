"""The verifier: a linear head on the states of Whisper's encoder, run only at candidates."""
