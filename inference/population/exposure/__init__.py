"""Areas, peaks and half-lives, and comparisons of them."""
