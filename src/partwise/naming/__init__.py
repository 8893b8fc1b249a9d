"""Naming parts with the Neurally-Guided Shape Parser (NGSP). docs/method.md maps the modules."""
