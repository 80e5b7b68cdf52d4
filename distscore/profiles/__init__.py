"""Cluster profiles: small TOML files that say where a job runs. Dask's own cluster managers do the rest.

Reaching a Dask port means running code, so whatever is started here speaks mutual TLS, or stays on loopback.
"""
