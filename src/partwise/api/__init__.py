"""The public functions. They take paths, trimesh objects or arrays. Start at `task_table`, and then `tasks`."""
