"""Evalhouse."""
