"""Three small worlds in memory, for an agent to act on. Their public methods are its tools.

A tool trusts its arguments, as most real ones do. What an agent achieved is judged by `state` alone.
"""

from __future__ import annotations

import datetime
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

from .._reply import Json

Value = TypeVar("Value")
Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]


class World(ABC):
    @property
    def tools(self) -> dict[str, Callable[..., object]]:
        return {name: getattr(self, name) for name in vars(type(self)) if not name.startswith("_")}

    @property
    def state(self) -> list[list[str]]:
        """Its records in no order, and with no regard to letter case or to space around a value."""
        return sorted([str(value).strip().casefold() for value in record] for record in self._records())

    @abstractmethod
    def _records(self) -> Iterable[Iterable[object]]: ...


class Files(World):
    def __init__(self) -> None:
        self._files = {
            "notes.txt": "Water the ferns.",
            "draft.txt": "The harbour opens at six.",
            "port.txt": "8412",
            "next.txt": "draft.txt",
            "build.log": "ok",
            "test.log": "failed",
        }

    def list_files(self) -> list[str]:
        """List the names of all files."""
        return sorted(self._files)

    def read_file(self, path: str) -> str:
        """Read the text of a file."""
        return _found(self._files, path, "file")

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace its text."""
        self._files[path] = content
        return f"Wrote {path}."

    def rename_file(self, path: str, new_path: str) -> str:
        """Give a file another name."""
        content = _found(self._files, path, "file")
        del self._files[path]
        self._files[new_path] = content
        return f"Renamed {path} to {new_path}."

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        _found(self._files, path, "file")
        del self._files[path]
        return f"Deleted {path}."

    def _records(self) -> Iterable[Iterable[object]]:
        return self._files.items()


class Orders(World):
    def __init__(self) -> None:
        self._stock = {"rope": 12, "chalk": 0, "lantern": 7}
        self._orders: dict[int, Json] = {
            101: {"product": "rope", "quantity": 3, "status": "open"},
            102: {"product": "chalk", "quantity": 8, "status": "open"},
            103: {"product": "lantern", "quantity": 2, "status": "open"},
        }

    def list_orders(self) -> list[Json]:
        """List all orders, with their ids."""
        return [{"order_id": order_id, **order} for order_id, order in self._orders.items()]

    def get_stock(self, product: str) -> Json:
        """Get how many of a product are in stock."""
        return {"product": product, "in_stock": _found(self._stock, product.casefold(), "product")}

    def place_order(self, product: str, quantity: int) -> Json:
        """Place a new order."""
        _found(self._stock, product.casefold(), "product")
        order_id = max(self._orders) + 1
        self._orders[order_id] = {"product": product, "quantity": quantity, "status": "open"}
        return {"order_id": order_id}

    def set_quantity(self, order_id: int, quantity: int) -> str:
        """Change the quantity of an order."""
        _found(self._orders, order_id, "order")["quantity"] = quantity
        return f"Order {order_id} is now for {quantity}."

    def set_status(self, order_id: int, status: Literal["open", "shipped", "cancelled"]) -> str:
        """Mark an order as open, shipped or cancelled."""
        _found(self._orders, order_id, "order")["status"] = status
        return f"Order {order_id} is {status}."

    def _records(self) -> Iterable[Iterable[object]]:
        return (order.values() for order in self._orders.values())


class Calendar(World):
    def __init__(self) -> None:
        self._events: dict[int, Json] = {
            1: {"title": "Planning", "day": "Monday", "time": "09:00"},
            2: {"title": "Dentist", "day": "Tuesday", "time": "14:30"},
            3: {"title": "Review", "day": "Tuesday", "time": "16:00"},
            4: {"title": "Swim", "day": "Thursday", "time": "07:15"},
        }
        self._last_id = max(self._events)

    def list_events(self, day: Day) -> list[Json]:
        """List the events of one day, with their ids."""
        return [{"event_id": event_id, **event} for event_id, event in self._events.items() if event["day"] == day]

    def add_event(self, title: str, day: Day, time: str) -> Json:
        """Add an event. The time is HH:MM."""
        event = {"title": title, "day": day, "time": _clock(time)}
        self._last_id += 1
        self._events[self._last_id] = event
        return {"event_id": self._last_id}

    def move_event(self, event_id: int, day: Day, time: str) -> str:
        """Move an event to another day and time. The time is HH:MM."""
        _found(self._events, event_id, "event").update(day=day, time=_clock(time))
        return f"Moved event {event_id}."

    def delete_event(self, event_id: int) -> str:
        """Delete an event."""
        _found(self._events, event_id, "event")
        del self._events[event_id]
        return f"Deleted event {event_id}."

    def _records(self) -> Iterable[Iterable[object]]:
        return (event.values() for event in self._events.values())


def _found(records: dict[Any, Value], key: object, kind: str) -> Value:
    if key not in records:
        raise LookupError(f"there is no {kind} {key!r}")
    return records[key]


def _clock(time: str) -> str:
    return datetime.datetime.strptime(time, "%H:%M").strftime("%H:%M")
