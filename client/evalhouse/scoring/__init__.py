"""Defining metrics in Python, and computing them for a run."""
