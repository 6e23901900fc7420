"""This package turns a user's file or DataFrame into a checked `Table`.

Three rules hold throughout. Whatever is changed or left out on the way is reported in a `Note`. A column that could be
read in two ways carries a `Doubt`, which stops only a run that uses the column. A row that may be no observation is
left out only on proof; otherwise the user is asked.

From a file to a table:

1. `readers.files.read_table` chooses a reader by the file's ending. Every reader returns an `assembly.RawTable`.

   - Delimited text and workbooks are grids of text. `layout` finds the table in the grid, among titles, empty rows and
     footnotes, and `headers` recognises a header of several rows.
   - Parquet, Stata, SPSS and SAS files have named and typed columns already, as a DataFrame does.

2. `assembly.build_table` gives each column a distinct name, and has `cells` decide what it holds: `cells.parsing` for
   text, and `cells.typed` for a column that has a type.
3. `totals` looks for rows that are sums of other rows. If it proves any, step 2 is repeated without them.
4. The result is a `table.Table`: a DataFrame with its notes, its doubts and its rows' numbers in the file.

Only a model can say whether 007 is a number or a label. So a table keeps the other readings of each column, and
`codes` switches to one of them once the column's use is known.
"""

from workbench.data.readers.files import as_table, read_table
from workbench.data.table import Table

__all__ = ["Table", "as_table", "read_table"]
