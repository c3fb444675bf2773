"""The core: `Decomposer`, `VideoDecomposer` and their result, `Decomposition`."""
