"""Audio, lists, keywords, corpora and their splits; augmentation and test conditions."""
