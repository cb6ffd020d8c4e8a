"""Each paper's experiments, as tables and figures."""
