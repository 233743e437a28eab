"""The default population model: each subject has a response to a unit dose, and doses add up."""
