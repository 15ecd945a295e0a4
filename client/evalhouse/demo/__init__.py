"""A small RAG app, and the evaluation that `evalhouse demo` runs on two versions of it."""
