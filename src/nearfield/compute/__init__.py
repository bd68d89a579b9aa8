"""SIMD vectors, the register tile, compilation and threads. Nothing here knows a model."""
