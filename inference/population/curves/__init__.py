"""The curves of the population, its subjects and a newcomer."""
