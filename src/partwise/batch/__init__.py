"""Many files at once, on any executor. Start at `runner` for the whole batch, and at `worker` for each file."""
