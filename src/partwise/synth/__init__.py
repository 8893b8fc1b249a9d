"""Generators of labelled shapes, for the demo and the tests."""
