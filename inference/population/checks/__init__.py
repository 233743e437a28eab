"""Whether the model describes the study."""
