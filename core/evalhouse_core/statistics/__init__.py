"""Intervals, tests and verdicts, computed from a histogram so that their cost does not grow with the rows."""
