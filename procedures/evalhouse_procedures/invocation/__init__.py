"""Runs that call an app: the plan of calls, and the two ways to work through it."""
