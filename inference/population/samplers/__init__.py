"""The Gibbs steps, and running them."""
