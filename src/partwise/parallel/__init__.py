"""Work in other processes: `processes` on this machine, `cluster` on Dask's, and `workers` for training."""
