"""What a metric is, and how one record is scored by it."""
