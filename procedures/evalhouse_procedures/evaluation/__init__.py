"""Whole jobs in one call, made of the other stages: SCORE_AND_GATE and EVALUATE."""
