"""A saved run as a Word, LaTeX or Markdown document.

`paper` chooses the contents, as a list of `blocks`. The text is from `methods` and `results_text`, and the tables that
only an export has are in `characteristics_table`, `crude_tables`, `equation_tables` and `performance`.
`citations` puts the results in order, and has the text cite each table and figure.
`word`, `latex` and `markdown` each set the blocks in one format, and `export_files` writes the result to disk.
"""
