"""The store: SQLite or PostgreSQL behind the same SQL. Each module looks after a few tables."""
