"""Labels: the scores that people give to records."""
