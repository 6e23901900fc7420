"""From a `pm.Model` to the functions that the inference needs. The model itself is never changed."""
