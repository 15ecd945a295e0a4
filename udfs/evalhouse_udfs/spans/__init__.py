"""Span conventions, and how spans become records and scores."""
