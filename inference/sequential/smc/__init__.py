"""The one SMC core."""
