"""Tracing an app: the decorator, runs that call the app, and live runs."""
