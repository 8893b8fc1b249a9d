"""What all models are made of: layers that run on NumPy and PyTorch, forests, the training loop and the file codec.

Only `training` imports PyTorch.
"""
