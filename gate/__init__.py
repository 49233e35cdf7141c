"""Verdicts, to wait, promote or halt."""
