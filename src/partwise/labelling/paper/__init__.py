"""NGSP with its published networks. `learning` trains them, and `model` names a shape's parts with them."""
