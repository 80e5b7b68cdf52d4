"""Reads what users have stored. It knows no maths.

Each format (`zarr_store`, `netcdf`, `npy`) presents its arrays as they lie on disk. `labelled` decodes one into a
DataArray that holds a `StoredArray`, `mosaic` makes one of many files, and `variables` opens a variable of either kind.
A job's `catalog` keeps track of the files behind its inputs. `dask_arrays` finds the store behind a user's Dask array,
and `tables` reads every kind of table.
"""
