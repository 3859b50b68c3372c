"""A released name."""

from cronledger.model.config_file import read_config as read_config
