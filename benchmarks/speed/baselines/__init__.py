"""The baselines. They run in a separate virtual environment, where Backscroll is not installed."""
