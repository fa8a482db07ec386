"""Conditions in words (table 11 of the paper). An id always follows the word "actor", since a bare
4 would read as a count."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ..cast import Cast, Role
from ..plane import centre_of
from .conditions import Conditions

_NOUNS = {
    "HDV": "vehicle",
    "AV": "autonomous vehicle",
    "PED": "pedestrian",
    "BC": "cyclist",
    "SCO": "scooter rider",
    "MC": "motorcyclist",
}
_MANEUVERS = {
    "straight": "goes straight on",
    "left_turn": "turns left",
    "right_turn": "turns right",
    "left_shift": "changes to the lane on its left",
    "right_shift": "changes to the lane on its right",
    "u_turn": "makes a U-turn",
}
_MODES = {
    "stationary": "stands still",
    "keep_moving": "keeps moving",
    "slowing_or_stop": "slows down or stops",
    "start_moving": "starts to move",
}
_STAY, _QUEUE, _GO_ON = "stay where they are", "may move up, and go on waiting", "go on as they are"
_ACROSS, _DOWN = ("left", "centre", "right"), ("upper ", "", "lower ")
_DIRECTIONS = (
    "right",
    "upper right",
    "top",
    "upper left",
    "left",
    "lower left",
    "bottom",
    "lower right",
)


def _plain(text: str) -> str:
    return " ".join(text.split())


def _noun(role: Role) -> str:
    return _plain(role.description) or _NOUNS[role.kind]


def _where(cast: Cast, role: Role) -> str:
    across, down = (min(int(3 * own), 2) for own in cast.site.shares(centre_of(role.box)))
    return f"in the {_DOWN[down]}{_ACROSS[across]} of the picture"


def _named(cast: Cast, id: str) -> str:
    """No line of the program says who an actor without a record is."""
    role = cast.roles[id]
    return id + f" (the {_noun(role)} {_where(cast, role)})" * (not role.program)


def _numbers(values: Sequence[float]) -> str:
    return "(" + ", ".join(f"{own:.3f}" for own in values) + ")"


def _box(cast: Cast, role: Role) -> str:
    return _numbers(cast.site.shares(role.box))


def _heading(cast: Cast) -> str:
    assert cast.insertion
    return f"facing the picture's {_DIRECTIONS[round(cast.insertion.heading / 45) % 8]}"


def _change(conditions: Conditions) -> Iterator[str]:
    cast = conditions.cast
    if cast.target is None:
        return
    role, is_made = cast.roles[cast.target], "anchor" in conditions.groups
    what = f"{_noun(role)} {_where(cast, role)}"
    if cast.removal:
        yield f"The {what} {'has been removed' if is_made else 'is to be removed from the start'}."
    else:
        yield f"One {what}, {_heading(cast)}, {'has been' if is_made else 'is to be'} added."
    yield "Show how the traffic goes on from there."


def _program(conditions: Conditions) -> Iterator[str]:
    cast = conditions.cast
    for id, own in cast.programs.items():
        role, way = cast.roles[id], f", and {_MANEUVERS[own.maneuver]}" * (own.mode != "stationary")
        yield f"Actor {id}, the {_noun(role)} {_where(cast, role)}, {_MODES[own.mode]}{way}."
    for order in cast.orders:
        first, second = _named(cast, order.first), _named(cast, order.second)
        yield f"Actor {first} passes first, and actor {second} only after it."


def _binding(conditions: Conditions) -> Iterator[str]:
    cast = conditions.cast
    for role in conditions.bound:
        part = "controlled" if role.program else "interacting"
        yield f"Actor {role.id} is {part}: the {_noun(role)} in the box {_box(cast, role)}."


def _routes(conditions: Conditions) -> Iterator[str]:
    for id, guide in conditions.guides.items():
        route = conditions.cast.programs[id].route
        stops = ", then ".join(f"{name} {_numbers(point)}" for name, point in guide.anchors)
        yield f"Actor {id} stays in its corridor from {route.lane} to {route.exit}: {stops}."


def _duty(cast: Cast, role: Role) -> str | None:
    """Of an actor without a program. One that interacts may have to give way."""
    if (room := cast.queue_room(role)) is not None:
        return _QUEUE if room else _STAY
    return _GO_ON if role.state == "moving" and role.id in cast.preserve else None


def _invariants(conditions: Conditions) -> Iterator[str]:
    cast = conditions.cast
    for id, own in cast.programs.items():
        goal = f", and is in {own.route.exit} by then" * own.reach_exit
        start, end = own.window
        yield f"Actor {id} {_MODES[own.mode]} from {start:g} s to {end:g} s{goal}."
    yield "The camera does not pan, zoom, shake or cut. The road and the background do not change."
    duties = [(_duty(cast, role), _box(cast, role)) for role in cast.uncontrolled]
    for told in (_STAY, _QUEUE, _GO_ON):
        if spots := [box for duty, box in duties if duty == told]:
            yield f"The road users in these boxes {told}: {', '.join(spots)}."
    yield "Every other road user keeps its looks, and none vanishes."
    if cast.removal:
        until = f" before {cast.removal.persistence:g} s" if cast.removal.persistence else ""
        yield f"The removed {_noun(cast.roles[cast.removal.actor])} does not come back{until}."
    yield "No road user appears, except by driving or walking into the picture."
    yield from map(_plain, cast.scenario.constraints)


def _repair(conditions: Conditions) -> Iterator[str]:
    cast, rule, actor = conditions.cast, conditions.rule, conditions.repaired
    count = f"There are exactly {len(conditions.present)} road users at the start, and never more."
    if rule == "reappearance":
        if cast.removal:
            role = cast.roles[cast.removal.actor]
            yield f"In every frame, the {_noun(role)} that was in {_box(cast, role)} is absent."
        yield f"No road user is doubled. {count}"
    elif rule == "route_drift":
        yield f"Actor {actor} keeps to the middle of its narrow corridor, and takes no other exit."
    elif rule == "scale_or_heading":
        role = cast.roles[str(cast.target)]
        yield f"Actor {role.id} fills the box {_box(cast, role)}, {_heading(cast)}, along its lane."
        yield "It stands on the road, at the scale of the traffic around it."
    elif rule == "non_target_motion":
        role = cast.roles[str(actor)]
        told = "does not move at all" if role.state == "stationary" else "keeps its speed and lane"
        yield f"The {_noun(role)} in the box {_box(cast, role)} {told}."
    elif rule == "hallucination":
        yield f"Add no road user. {count}"


def prompt_of(conditions: Conditions, *, is_single: bool) -> str:
    groups, seconds = conditions.groups, conditions.cast.scenario.horizon
    has_two = "binding" in groups and not is_single
    opening = [
        f"A realistic {seconds:g}-second video from a fixed roadside camera.",
        f"It begins with the {'first ' * has_two}reference picture.",
        *_change(conditions),
    ]
    if "binding" in groups:
        marks = "Its marks" if is_single else "The marks in the second picture"
        opening.append(f"{marks} are instructions, and must not be seen in the video.")
        opening.append("Coordinates are shares of the width and the height, from the top left.")
    sections = {
        "Actors": _binding(conditions) if "binding" in groups else (),
        "Program": _program(conditions) if "program" in groups else (),
        "Routes": _routes(conditions),
        "Time and invariants": _invariants(conditions) if "invariants" in groups else (),
        "Above all": _repair(conditions),
    }
    texts = {name: "\n".join(f"- {line}" for line in own) for name, own in sections.items()}
    return "\n\n".join([" ".join(opening), *(f"{k}:\n{t}" for k, t in texts.items() if t)]) + "\n"


def edit_prompt(cast: Cast) -> str:
    role = cast.roles[str(cast.target)]
    place = f"{_where(cast, role)}, in the box {_box(cast, role)}"
    change = f"Remove the {_noun(role)} {place}, with its shadow, and show the road behind it."
    if cast.insertion:
        change = (
            f"Add one {_noun(role)} {place}, {_heading(cast)}. It fills that box, stands on the "
            "road along its lane, and has the scene's perspective, light and shadows."
        )
    return (
        f"This is a frame from a fixed roadside camera. {change} The box is left, top, right and "
        "bottom, as shares of the width and the height. Change nothing else, and draw no marks."
    )


def task_of(cast: Cast) -> list[str]:
    """What a rater is told to expect."""
    conditions = Conditions(cast, "full", None)
    goals = (f"Actor {id} reaches its exit." for id, own in cast.programs.items() if own.reach_exit)
    return [*islice(_change(conditions), 1), *_program(conditions), *goals]
