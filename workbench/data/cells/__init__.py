"""This package decides whether the cells of one column are numbers, truth values or labels.

`parsing` reads a column of text, and `typed` a column that its source has given a type. Both return a `column.Column`.
`spelling` says how numbers and missing values are written, and `doubts` finds labels that may not be meant as labels.
"""
