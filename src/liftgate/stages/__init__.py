"""The steps of dvc.yaml, and the other jobs that work on a whole project."""
