"""The Gaussian-process population model."""
