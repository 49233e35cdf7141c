"""The numbered steps of the schema. A released step is never edited."""
