"""The rig that the live, interop and guest tests and the benchmarks share."""
