"""Primitive fitting: the planes, cylinders, cones, spheres and tori of a mesh or a cloud. Start at `pipeline`."""
