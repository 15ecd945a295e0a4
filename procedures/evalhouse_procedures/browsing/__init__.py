"""Procedures that read runs and records back, for people and for the viewer."""
