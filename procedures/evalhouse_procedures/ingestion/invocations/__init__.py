"""Ingestion by calling an app: the planned calls, made by a SQL function or by a Python client."""
