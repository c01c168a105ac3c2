"""Lets a sandbox's programs ask the worker for packages, by pip or by an import."""

ASK_WORKER = ("/.sandq/init", "--install", "pip")
