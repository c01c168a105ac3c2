from typing import NamedTuple


class Booking(NamedTuple):
    start: int
    end: int


def rooms_needed(bookings: list[Booking]) -> int:
    """A room is free again at the moment that its booking ends."""
    changes = sorted([(each.start, 1) for each in bookings] + [(each.end, -1) for each in bookings])
    in_use = most = 0
    for _, change in changes:
        in_use += change
        most = max(most, in_use)
    return most


assert rooms_needed([]) == 0
assert rooms_needed([Booking(9, 10), Booking(10, 11)]) == 1
assert rooms_needed([Booking(9, 12), Booking(10, 11), Booking(10, 14)]) == 3
assert rooms_needed([Booking(hour, hour + 5) for hour in range(100)]) == 5
