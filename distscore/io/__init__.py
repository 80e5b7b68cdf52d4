"""Reads what users have stored. It knows no maths.

Each format (`zarr_store`, `netcdf`, `npy`) presents its arrays as they lie on disk. `labelled` decodes one into a lazy
DataArray, `mosaic` makes one of many files, and a job's `catalog` keeps track of the files behind its inputs. `tables`
reads every kind of table.
"""
