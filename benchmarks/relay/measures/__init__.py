"""The measures. Each starts what it needs, stops it again, and gives its rows of the table."""
