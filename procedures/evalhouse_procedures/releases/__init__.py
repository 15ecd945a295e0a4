"""Releases: aliases and their promotions, recorded verdicts, and the history of an alias."""
