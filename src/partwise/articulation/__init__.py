"""`articulate`: the links and joints of an object, from two or more poses of it. Start at `pipeline`."""
