"""The question-answering pipeline: from a question to a cited answer."""
