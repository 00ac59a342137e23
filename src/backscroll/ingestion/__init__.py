"""The ingestion pipeline: from messages to indexed passages."""
