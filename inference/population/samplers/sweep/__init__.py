"""The Gibbs sweep of the default model."""
