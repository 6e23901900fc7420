"""The right side of a formula on some rows of a table: its design matrices, its groupings and their centring."""
