"""Datasets: named, versioned sets of cases."""
