"""Downloads, converts and runs local transformer models."""
