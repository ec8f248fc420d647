"""`compare_counts`: composition of count tables between groups."""
