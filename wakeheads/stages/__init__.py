"""The pipeline's steps as typed functions."""
