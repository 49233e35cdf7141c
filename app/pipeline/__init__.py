"""From events to stored verdicts: intake, timers and the latch."""
