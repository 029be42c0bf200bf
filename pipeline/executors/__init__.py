"""Where models are trained: in this process, or on Dask's workers. See docs/clusters.md."""
