"""Monitors: scheduled tasks that import an agent's new events and score them."""
