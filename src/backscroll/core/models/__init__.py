"""Domain data classes shared by all layers."""
