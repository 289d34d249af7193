"""Applying a policy to a batch file."""

from liftgate.scoring.batch import ScoringSummary, score_file

__all__ = ["ScoringSummary", "score_file"]
