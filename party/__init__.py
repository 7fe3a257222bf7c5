"""The party server."""
