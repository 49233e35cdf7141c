"""Rollouts in the store: running totals, decisions, and what operators do to them."""
