"""Dose-response models."""
