"""`split`: unnamed parts, by oversegmentation into patches and learnt agglomerative clustering. Start at `model`."""
