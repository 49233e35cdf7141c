"""A small payments agent behind a gateway, in good and bad versions, to try spangate on."""
