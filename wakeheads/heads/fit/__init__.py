"""`wakeheads fit`: a linear head trained on augmented copies of the data, mined round by round."""
