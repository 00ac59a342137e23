"""SQLAlchemy table declarations."""
