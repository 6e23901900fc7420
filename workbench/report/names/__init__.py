"""What models, quantities and numbers are called in a report."""
