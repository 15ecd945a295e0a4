"""Recognizes each kind of statement, and carries it out."""
