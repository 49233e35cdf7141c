"""The config file: the scorer's policy, and the service's own settings."""

from pathlib import Path

from spangate.config_file import load_model
from spangate.scorer.policy import Policy


class Config(Policy):
    pass


def load_config(path: Path | None) -> Config:
    return Config() if path is None else load_model(path, Config)
