"""Tables of results, for the terminal and as CSV, Markdown and LaTeX."""
