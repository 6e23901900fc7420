"""A saved run as a Word, LaTeX or Markdown document."""
