"""Sequential Monte Carlo, and the designs built on it."""
