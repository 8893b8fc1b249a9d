"""Network building blocks, the training loop and the model store."""
