"""Installs Python packages into the volume at /deps. install.py describes the protocol."""
