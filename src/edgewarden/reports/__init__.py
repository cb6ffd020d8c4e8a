"""HTML and charts, shared by the live page, `detect --report` and the studies."""
