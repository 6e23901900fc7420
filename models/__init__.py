"""These are the bundled studies. Each is a folder that holds study.py and data.csv."""
