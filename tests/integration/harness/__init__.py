"""Runs real workers against a real broker, database and engine. See docs/development.md."""

from .client import Client, Message
from .deployment import Deployment
from .engine import docker, engine_address
from .forwarder import Forwarder
from .paths import ROOT
from .services import Services
from .waiting import wait_until
from .worker import Worker

__all__ = [
    "ROOT",
    "Client",
    "Deployment",
    "Forwarder",
    "Message",
    "Services",
    "Worker",
    "docker",
    "engine_address",
    "wait_until",
]
