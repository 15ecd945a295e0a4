"""Spans in the warehouse: storing them, importing them, and the records that they make."""
