"""Unnamed parts of any shape: cut it into small patches, and learn which to merge."""
