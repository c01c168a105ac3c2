"""A module a topic. Each has `measure(stage, report)`, and is listed in options.TOPICS."""
