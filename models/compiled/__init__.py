"""Compiled graphs, kernel caches and vector maths."""
