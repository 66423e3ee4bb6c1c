"""`SpectralClassifier`: the views that it tries, and its regression on their distances."""
