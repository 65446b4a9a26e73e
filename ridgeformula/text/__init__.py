"""Tables and summaries as plain text, HTML, LaTeX and Markdown."""
