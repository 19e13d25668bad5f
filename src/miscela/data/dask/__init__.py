"""Rows on a Dask cluster. Dask is an extra, so these modules are imported only when needed."""
