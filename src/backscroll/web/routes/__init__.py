"""The HTTP API's route table and handlers."""
