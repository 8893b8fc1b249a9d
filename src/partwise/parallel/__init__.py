"""MERGED."""
