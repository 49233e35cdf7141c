"""Model judges. Only `client` does I/O, and only it needs the extra `judge`."""
