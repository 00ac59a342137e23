"""Settings, errors, metrics, domain models and text processing."""
