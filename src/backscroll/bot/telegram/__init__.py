"""The Bot API client, its models and its send rate limiter."""
