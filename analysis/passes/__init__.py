"""Running accumulators over a source: on threads, on a Dask cluster or in lascar."""
