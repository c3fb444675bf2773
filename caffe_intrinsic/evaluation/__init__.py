"""Scores methods against ground truth, and reports the scores."""
