"""The command line. PyMC is imported only once a command runs, so that help appears at once."""

from .parser import main

__all__ = ["main"]
