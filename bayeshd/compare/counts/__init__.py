"""`compare_counts`: the composition of count tables under any design."""
