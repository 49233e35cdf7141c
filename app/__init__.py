"""Scores AI agents from their OpenTelemetry traces and halts unsafe rollouts."""
