import re

SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_duration(text: str) -> int:
    """Turn text such as '1h 30m' into seconds."""
    if not re.fullmatch(r"(\d+[dhms] ?)+", text):
        raise ValueError(text)
    return sum(int(count) * SECONDS[unit] for count, unit in re.findall(r"(\d+)(\w)", text))


assert parse_duration("45s") == 45
assert parse_duration("1h 30m") == 5400
assert parse_duration("2d3s") == 172803
try:
    parse_duration("soon")
except ValueError:
    pass
else:
    raise AssertionError("accepted nonsense")
