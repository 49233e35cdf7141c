"""Model judges in the commands and in the service."""
