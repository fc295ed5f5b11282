"""Samples to Kaldi fbank or MFCC features."""
