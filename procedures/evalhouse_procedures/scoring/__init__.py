"""Scoring: from a run's records and some metric definitions to rows of SCORES."""
