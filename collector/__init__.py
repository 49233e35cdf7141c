"""Wire formats and sources, to events, to trajectories."""
