"""The bootstrap and simulation, as Dask tasks."""
