"""The bundled studies: a folder each, with study.py and data.csv."""
