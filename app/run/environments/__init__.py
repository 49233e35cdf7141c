"""The environments that come with spangate."""
