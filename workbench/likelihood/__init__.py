"""Log densities as sums of terms, evaluated with NumPy. `workbench.graph` derives them from a PyMC model."""
