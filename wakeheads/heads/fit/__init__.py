"""`wakeheads fit`: a linear head trained on the clips as they would sound in rooms, mined round by round."""
