"""Write a model's draws as a netCDF file, which ArviZ and xarray read.

`DataTree.to_netcdf` would do it in one call, but it imports Dask's scheduler to choose a lock, which adds about half a
second to every run that saves draws. So the groups are written with h5netcdf, in the conventions that xarray reads.
"""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr
    from h5netcdf.legacyapi import Group


def netcdf_name(name: str) -> str:
    """Return the name that a variable or a dimension has in the draws."""
    return name.replace("/", "∕")  # netCDF reads a slash as a path


def as_netcdf(tree: "xr.DataTree") -> bytes:
    """Return the file of a tree whose children are ArviZ's groups."""
    from h5netcdf.legacyapi import Dataset

    buffer = io.BytesIO()
    with Dataset(buffer, "w") as file:
        for name, child in tree.children.items():
            group = file.createGroup(name)
            group.attrs.update(child.attrs)
            for dimension, size in child.sizes.items():
                group.createDimension(dimension, size)
            for variable_name, variable in child.variables.items():
                _write_variable(group, str(variable_name), variable)
    return buffer.getvalue()


def _write_variable(group: "Group", name: str, variable: "xr.Variable") -> None:
    """Write one variable. netCDF has no type for a time, a duration or a truth value, so those become numbers."""
    from xarray.coders import CFDatetimeCoder, CFTimedeltaCoder

    variable = variable.to_base_variable()
    if variable.dtype.kind == "M":
        variable = CFDatetimeCoder().encode(variable)
    elif variable.dtype.kind == "m":
        variable = CFTimedeltaCoder().encode(variable)
    values = variable.values
    attributes = dict(variable.attrs)
    if values.dtype.kind == "b":
        values = values.astype("int8")
        attributes["dtype"] = "bool"
    elif values.dtype == "float16":  # nor has it half precision
        values = values.astype("float32")
    elif values.dtype.kind == "U":
        values = values.astype(object)
    saved = group.createVariable(name, str if values.dtype.kind == "O" else values.dtype, variable.dims)
    saved[...] = values
    saved.attrs.update(attributes)
