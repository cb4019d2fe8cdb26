"""The tasks of several steps. Each is done when its world is as its solution leaves it, by whatever calls."""

from __future__ import annotations

from typing import NamedTuple

from .worlds import Calendar, Files, Orders, World


class Mission(NamedTuple):
    name: str
    world: type[World]
    request: str
    solution: list[tuple[object, ...]]
    """Each step is a tool's name, and then its arguments in order."""

    def is_done_in(self, world: World) -> bool:
        solved = self.world()
        for name, *arguments in self.solution:
            solved.tools[str(name)](*arguments)
        return world.state == solved.state


# fmt: off
MISSIONS = [
    Mission("three files", Files, "Write red to a.txt, green to b.txt and blue to c.txt.",
            [("write_file", "a.txt", "red"), ("write_file", "b.txt", "green"), ("write_file", "c.txt", "blue")]),
    Mission("tidy up", Files, "Delete build.log, delete test.log, and rename draft.txt to final.txt.",
            [("delete_file", "build.log"), ("delete_file", "test.log"), ("rename_file", "draft.txt", "final.txt")]),
    Mission("copy, then delete", Files, "Read notes.txt, write its text to backup.txt, and then delete build.log.",
            [("read_file", "notes.txt"), ("write_file", "backup.txt", "Water the ferns."),
             ("delete_file", "build.log")]),
    Mission("copy twice", Files, "Read port.txt, and write its text to both web.txt and api.txt.",
            [("read_file", "port.txt"), ("write_file", "web.txt", "8412"), ("write_file", "api.txt", "8412")]),
    Mission("delete the logs", Files, "List the files, and delete each one whose name ends in .log",
            [("list_files",), ("delete_file", "build.log"), ("delete_file", "test.log")]),
    Mission("follow a name", Files, "next.txt holds the name of another file. Delete that file, and then next.txt.",
            [("read_file", "next.txt"), ("delete_file", "draft.txt"), ("delete_file", "next.txt")]),
    Mission("swap two files", Files, "Swap the texts of build.log and test.log.",
            [("read_file", "build.log"), ("read_file", "test.log"),
             ("write_file", "build.log", "failed"), ("write_file", "test.log", "ok")]),
    Mission("delete one log", Files, "Read build.log and test.log. Delete the one that says ok, and keep the other.",
            [("read_file", "build.log"), ("read_file", "test.log"), ("delete_file", "build.log")]),

    Mission("three changes", Orders, "Mark order 101 as shipped, cancel order 102, and make order 103 a quantity of 5.",
            [("set_status", 101, "shipped"), ("set_status", 102, "cancelled"), ("set_quantity", 103, 5)]),
    Mission("three orders", Orders, "Place three orders: 4 of rope, 6 of chalk and 1 of lantern.",
            [("place_order", "rope", 4), ("place_order", "chalk", 6), ("place_order", "lantern", 1)]),
    Mission("find two orders", Orders, "List the orders. Cancel the one for chalk, and mark the one for rope shipped.",
            [("list_orders",), ("set_status", 102, "cancelled"), ("set_status", 101, "shipped")]),
    Mission("order, then ship", Orders, "Order 9 of rope, and mark that new order as shipped. Then cancel order 101.",
            [("place_order", "rope", 9), ("set_status", 104, "shipped"), ("set_status", 101, "cancelled")]),
    Mission("order the stock", Orders, "Check the stock of lantern, and order exactly that many. Cancel order 103 too.",
            [("get_stock", "lantern"), ("place_order", "lantern", 7), ("set_status", 103, "cancelled")]),
    Mission("out of stock", Orders, "Cancel every order whose product has none in stock.",
            [("list_orders",), ("get_stock", "rope"), ("get_stock", "chalk"), ("get_stock", "lantern"),
             ("set_status", 102, "cancelled")]),

    Mission("three events", Calendar, "Add an event called Run at 08:00 on Monday, on Wednesday and on Friday.",
            [("add_event", "Run", day, "08:00") for day in ("Monday", "Wednesday", "Friday")]),
    Mission("add, move, delete", Calendar,
            "Add Lunch on Friday at 12:30, move event 1 to Wednesday at 10:00, and delete event 4.",
            [("add_event", "Lunch", "Friday", "12:30"), ("move_event", 1, "Wednesday", "10:00"), ("delete_event", 4)]),
    Mission("clear a day", Calendar, "Delete every event on Tuesday.",
            [("list_events", "Tuesday"), ("delete_event", 2), ("delete_event", 3)]),
    Mission("replace an event", Calendar, "Find the event Swim on Thursday and delete it. Add Yoga in its place.",
            [("list_events", "Thursday"), ("delete_event", 4), ("add_event", "Yoga", "Thursday", "07:15")]),
    Mission("move a day", Calendar, "Move all of Tuesday's events to Friday, each at the time that it has now.",
            [("list_events", "Tuesday"), ("move_event", 2, "Friday", "14:30"), ("move_event", 3, "Friday", "16:00")]),
    Mission("clear three days", Calendar, "Delete all events on Monday, Wednesday and Thursday.",
            [("list_events", "Monday"), ("list_events", "Wednesday"), ("list_events", "Thursday"),
             ("delete_event", 1), ("delete_event", 4)]),
]
# fmt: on
