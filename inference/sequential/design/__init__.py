"""From a posterior to the next dose."""
