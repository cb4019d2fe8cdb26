"""Tasks beside those of `check`: twenty to tune on, in other worlds, and some where the right act is no change."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Literal

from toolcall_parse._apps.check.agent import Calendar, Files, Mission, Orders, Transcript, World, found
from toolcall_parse._core.reply import Json, loads


class Bank(World):
    def __init__(self) -> None:
        self._balances = {"main": 640, "savings": 2150, "travel": 85, "gifts": 0}
        self._bills = {
            "B7": {"payee": "Waterworks", "amount": 46, "paid": False},
            "B8": {"payee": "Gym", "amount": 30, "paid": True},
            "B9": {"payee": "Power", "amount": 112, "paid": False},
        }

    def get_balance(self, account: str) -> Json:
        """Get the balance of an account."""
        return {"account": account, "balance": found(self._balances, account, "account")}

    def transfer(self, source: str, target: str, amount: int) -> str:
        """Move money from one account to another."""
        found(self._balances, target, "account")
        self._balances[source] = found(self._balances, source, "account") - amount
        self._balances[target] += amount
        return "ok"

    def close_account(self, account: str) -> str:
        """Close an account. It must be empty."""
        if found(self._balances, account, "account"):
            raise ValueError(f"{account} is not empty")
        del self._balances[account]
        return "ok"

    def list_bills(self) -> list[Json]:
        """List all bills."""
        return [{"bill_id": bill_id, **bill} for bill_id, bill in self._bills.items()]

    def pay_bill(self, bill_id: str, account: str) -> Json:
        """Pay a bill from an account."""
        bill = found(self._bills, bill_id, "bill")
        self._balances[account] = found(self._balances, account, "account") - bill["amount"]
        bill["paid"] = True
        return {"paid": bill_id}

    def _records(self) -> Iterable[Iterable[object]]:
        return [*self._balances.items(), *(bill.values() for bill in self._bills.values())]


class Tickets(World):
    def __init__(self) -> None:
        self._tickets: dict[int, Json] = {
            31: {"title": "Login fails", "team": "web", "priority": "high", "open": True},
            32: {"title": "Slow export", "team": "data", "priority": "low", "open": True},
            33: {"title": "Broken link", "team": "web", "priority": "low", "open": True},
        }

    def search_tickets(self, team: str) -> list[Json]:
        """Find the tickets of a team."""
        return [{"id": number, **ticket} for number, ticket in self._tickets.items() if ticket["team"] == team]

    def get_ticket(self, ticket_id: int) -> Json:
        """Get one ticket."""
        return dict(found(self._tickets, ticket_id, "ticket"))

    def create_ticket(self, title: str, team: str) -> Json:
        """Create a ticket, with low priority."""
        number = max(self._tickets) + 1
        self._tickets[number] = {"title": title, "team": team, "priority": "low", "open": True}
        return {"id": number}

    def set_priority(self, ticket_id: int, priority: Literal["low", "medium", "high"]) -> str:
        """Change the priority of a ticket."""
        found(self._tickets, ticket_id, "ticket")["priority"] = priority
        return f"Ticket {ticket_id} has {priority} priority."

    def close_ticket(self, ticket_id: int) -> str:
        """Close a ticket."""
        found(self._tickets, ticket_id, "ticket")["open"] = False
        return f"Closed ticket {ticket_id}."

    def _records(self) -> Iterable[Iterable[object]]:
        return (ticket.values() for ticket in self._tickets.values())


class Config(World):
    def __init__(self) -> None:
        self._values = {
            "host": "kestrel.lan",
            "theme": "dark",
            "tmp_dir": "/var/scratch",
            "tmp_size": "512",
            "primary": "east",
            "standby": "west",
            "obsolete": "theme",
        }

    def list_keys(self) -> list[str]:
        """List the keys of all settings."""
        return list(self._values)

    def get_setting(self, key: str) -> str:
        """Get the value of a setting."""
        return found(self._values, key, "setting")

    def set_setting(self, key: str, value: str) -> str:
        """Add a setting, or change its value."""
        self._values[key] = value
        return f"Saved {key}."

    def remove_setting(self, key: str) -> str:
        """Remove a setting."""
        found(self._values, key, "setting")
        del self._values[key]
        return f"Removed {key}."

    def _records(self) -> Iterable[Iterable[object]]:
        return self._values.items()


class House(World):
    def __init__(self) -> None:
        self._rooms: dict[str, Json] = {
            "kitchen": {"light": True, "degrees": 19},
            "study": {"light": False, "degrees": 22},
            "hall": {"light": True, "degrees": 16},
            "attic": {"light": False, "degrees": 14},
        }

    def list_rooms(self) -> list[str]:
        """List the names of the rooms."""
        return list(self._rooms)

    def get_room(self, room: str) -> Json:
        """Get whether a room's light is on, and what its heating is set to."""
        return dict(found(self._rooms, room.casefold(), "room"))

    def switch_light(self, room: str, on: bool) -> Json:
        """Switch the light of a room on or off."""
        found(self._rooms, room.casefold(), "room")["light"] = on
        return {"success": True}

    def set_heating(self, room: str, degrees: int) -> Json:
        """Set the heating of a room."""
        found(self._rooms, room.casefold(), "room")["degrees"] = degrees
        return {"success": True}

    def _records(self) -> Iterable[Iterable[object]]:
        return ((name, *room.values()) for name, room in self._rooms.items())


# fmt: off
TUNING = [
    Mission("three transfers", Bank, "From main, send 50 to savings, 20 to travel and 15 to gifts.",
            [("transfer", "main", "savings", 50), ("transfer", "main", "travel", 20),
             ("transfer", "main", "gifts", 15)]),
    Mission("empty an account", Bank, "Move all the money in travel to savings, and then close travel.",
            [("get_balance", "travel"), ("transfer", "travel", "savings", 85), ("close_account", "travel")]),
    Mission("pay what is due", Bank, "Pay all my unpaid bills from main.",
            [("list_bills",), ("pay_bill", "B7", "main"), ("pay_bill", "B9", "main")]),
    Mission("pay one bill", Bank, "Look up the bill from Power and pay it from savings. Also close the account gifts.",
            [("list_bills",), ("pay_bill", "B9", "savings"), ("close_account", "gifts")]),
    Mission("close the empty one", Bank, "Check the balances of travel and gifts, and close whichever is empty.",
            [("get_balance", "travel"), ("get_balance", "gifts"), ("close_account", "gifts")]),

    Mission("triage", Tickets, "Close ticket 31, raise ticket 32 to high, and set ticket 33 to medium.",
            [("close_ticket", 31), ("set_priority", 32, "high"), ("set_priority", 33, "medium")]),
    Mission("create, then raise", Tickets,
            "Create a ticket Disk full for the team ops, and give it high priority. After that, close ticket 32.",
            [("create_ticket", "Disk full", "ops"), ("set_priority", 34, "high"), ("close_ticket", 32)]),
    Mission("close a team's", Tickets, "Close all tickets of the team web.",
            [("search_tickets", "web"), ("close_ticket", 31), ("close_ticket", 33)]),
    Mission("hand over", Tickets, "Create a ticket for the team ops with the same title as ticket 32, then close 32.",
            [("get_ticket", 32), ("create_ticket", "Slow export", "ops"), ("close_ticket", 32)]),
    Mission("find by title", Tickets, "In the team web, close Broken link, and lower Login fails to medium.",
            [("search_tickets", "web"), ("close_ticket", 33), ("set_priority", 31, "medium")]),

    Mission("three settings", Config, "Set lang to fr, set retries to 4, and remove the setting theme.",
            [("set_setting", "lang", "fr"), ("set_setting", "retries", "4"), ("remove_setting", "theme")]),
    Mission("rename a key", Config, "Get the value of host, save it under the key server, and remove host.",
            [("get_setting", "host"), ("set_setting", "server", "kestrel.lan"), ("remove_setting", "host")]),
    Mission("remove by prefix", Config, "Remove every setting whose key starts with tmp_",
            [("list_keys",), ("remove_setting", "tmp_dir"), ("remove_setting", "tmp_size")]),
    Mission("fail over", Config, "Exchange the values of primary and standby.",
            [("get_setting", "primary"), ("get_setting", "standby"),
             ("set_setting", "primary", "west"), ("set_setting", "standby", "east")]),
    Mission("follow a key", Config, "The value of obsolete is the key of another setting. Remove both settings.",
            [("get_setting", "obsolete"), ("remove_setting", "theme"), ("remove_setting", "obsolete")]),

    Mission("evening", House, "Turn on the study light, turn off the hall light, and heat the kitchen to 21.",
            [("switch_light", "study", True), ("switch_light", "hall", False), ("set_heating", "kitchen", 21)]),
    Mission("match the study", House, "Set the heating in the hall and in the attic to what it is in the study.",
            [("get_room", "study"), ("set_heating", "hall", 22), ("set_heating", "attic", 22)]),
    Mission("all rooms", House, "Set the heating to 12 in every room.",
            [("list_rooms",), *(("set_heating", room, 12) for room in ("kitchen", "study", "hall", "attic"))]),
    Mission("the colder one", House, "Compare the kitchen and the hall, and heat only the colder one to 20.",
            [("get_room", "kitchen"), ("get_room", "hall"), ("set_heating", "hall", 20)]),
    Mission("two degrees more", House, "Raise the attic's heating by 2 degrees, and switch its light on.",
            [("get_room", "attic"), ("set_heating", "attic", 16), ("switch_light", "attic", True)]),
]

# A value is missing that no tool can supply, or no change is asked for, or no tool does what is asked.
NO_CHANGE_TUNING = [
    Mission("no amount", Bank, "Send some money from main to savings.", []),
    Mission("no title", Tickets, "Create a ticket for the team data.", []),
    Mission("no value", Config, "I want to change the host setting.", []),
    Mission("no room", House, "Switch the light on.", []),
    Mission("thanks", Bank, "Thank you, I paid the Power bill at the counter already.", []),
    Mission("only a question", Tickets, "What would happen if I closed ticket 31? Do not close it.", []),
    Mission("no such tool", House, "Lock the front door.", []),
    Mission("condition is false", Config, "If theme is light, set it to blue. Otherwise leave it alone.",
            [("get_setting", "theme")]),
]
NO_CHANGE = [
    Mission("no text", Files, "Save my new phone number in phone.txt.", []),
    Mission("no new name", Files, "Rename draft.txt.", []),
    Mission("no quantity", Orders, "Order some more rope.", []),
    Mission("no time", Calendar, "Add a Haircut on Wednesday.", []),
    Mission("no day", Calendar, "Move event 2 to another day.", []),
    Mission("goodbye", Orders, "That was all. The rope arrived today, and it is fine.", []),
    Mission("only an explanation", Files, "Explain how you would delete notes.txt, but do not do it.", []),
    Mission("no tool for it", Calendar, "Send an email to the dentist to say that I am late.", []),
    Mission("still in stock", Orders, "If lantern is out of stock, order 5 of it.", [("get_stock", "lantern")]),
    Mission("the log is fine", Files, "Delete build.log only if it says failed.", [("read_file", "build.log")]),
]
# fmt: on


def invented_values(mission: Mission, transcript: Transcript) -> int:
    """The arguments that had not been said when their call was made, and that the solution does not have either."""
    known = json.dumps([mission.solution, transcript.tools]).casefold()
    count = 0
    for message in transcript.messages:
        if message["role"] != "assistant":
            known += f" {message['content']}".casefold()
        for call in message.get("tool_calls") or ():
            arguments = loads(call["function"]["arguments"])
            values = arguments.values() if isinstance(arguments, dict) else ()
            texts = [str(value).strip().casefold() for value in values if not isinstance(value, bool)]
            count += sum(not re.search(rf"(?<!\w){re.escape(text)}(?!\w)", known) for text in texts)
    return count
