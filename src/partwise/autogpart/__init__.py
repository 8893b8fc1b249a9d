"""AutoGPart: search for the side supervision that makes a part network generalise. It is handed its task."""
