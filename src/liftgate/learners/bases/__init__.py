"""Base models: the regressions and classifiers that methods are built from."""
