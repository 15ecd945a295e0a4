"""Compare two runs. The warehouse computes every figure; this package fetches them."""
