"""`compare_corpora`: topic shares between groups of documents."""
