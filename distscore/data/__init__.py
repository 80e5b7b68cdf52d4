"""Reads what users have stored. It knows no maths.

Each format (`zarr_store`, `netcdf`, `npy`) presents its arrays as they lie on disk. `labelled` decodes one into a lazy
DataArray, and a job's `catalog` keeps track of the files behind its inputs. `roles`, `times` and `alignment` match
labelled arrays, which `views` then read on shared axes. `tables` reads every kind of table.
"""
