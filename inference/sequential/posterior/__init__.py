"""What is believed about a dose-response curve."""
