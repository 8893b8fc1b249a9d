"""Planes, cylinders, cones, spheres and tori: a Shape in, and Parts with primitives out."""
