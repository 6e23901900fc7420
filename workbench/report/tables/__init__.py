"""The report's tables, as rows of text that the page, the terminal and the exports each lay out in their own way."""
