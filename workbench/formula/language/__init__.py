"""R's formula language: its syntax, its algebra of terms and its functions."""
