"""Samplers and curves for the population model."""
