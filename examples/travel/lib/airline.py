"""A timetable and two bookings in memory, standing in for a real back end. A restart resets them."""

from dataclasses import dataclass
from typing import Optional


@dataclass
class Flight:
    destination: str
    departs: str
    euros: int
    status: str = "on_time"
    delay_minutes: int = 0


@dataclass
class Booking:
    surname: str
    flight: str
    fare: str
    seat: Optional[str] = None


FLIGHTS = {
    "TN101": Flight("Lisbon", "07:10", 89),
    "TN105": Flight("Lisbon", "18:40", 119, "delayed", 50),
    "TN230": Flight("Oslo", "09:25", 104, "cancelled"),
    "TN234": Flight("Oslo", "16:05", 132),
}
BOOKINGS = {
    "481516": Booking("Okafor", "TN101", "flex"),
    "234200": Booking("Lindqvist", "TN234", "saver"),
}
BAG_REPORTS: list[dict[str, str]] = []


def flights_to(destination: str) -> dict[str, Flight]:
    return {
        number: flight
        for number, flight in FLIGHTS.items()
        if flight.destination == destination and flight.status != "cancelled"
    }


def take_seat(reference: str, rows: range, letter: str) -> Optional[str]:
    """Gives the booking the first free seat with this letter, if there is one."""
    booking = BOOKINGS[reference]
    taken = {other.seat for other in BOOKINGS.values() if other.flight == booking.flight}
    seat = next((f"{row}{letter}" for row in rows if f"{row}{letter}" not in taken), None)
    booking.seat = seat or booking.seat
    return seat
