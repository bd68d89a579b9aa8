"""Model files: arrays and JSON, and nothing that runs."""
