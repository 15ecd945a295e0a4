"""Pairwise judging: a judge sees two runs' answers to each case, and says which is better."""
