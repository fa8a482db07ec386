"""What a verdict rests on. A check that had nothing to look at is no pass."""

from ..cast import Cast, Role
from .evidence import Evidence
from .movers import Movers

_MOST_NAMED = 5


def not_applicable(cast: Cast) -> list[str]:
    """The fields of a verdict for which the scenario has nothing to check."""
    present = [id for id in cast.roles if not cast.removal or id != cast.target]
    may_collide = len(present) > 1 and (cast.insertion or cast.interacting)
    subjects = {
        "initial": cast.target,
        "behavior": cast.programs,
        "relation": cast.orders or may_collide,
        "identity": cast.programs,
        "route": cast.programs,
        "interaction": cast.orders,
    }
    return [name for name, subject in subjects.items() if not subject]


def _may_move(cast: Cast, role: Role) -> bool:
    if role.program:
        return role.program.mode != "stationary"
    if role.state == "stationary" or role.id == cast.target:
        return False
    if role.observed:
        return role.observed.travel > 2 * cast.settings.standing_radius
    return cast.is_moving(role) is not False


def check_coverage(movers: Movers, evidence: Evidence) -> None:
    """After all other checks."""
    cast, span = movers.cast, (0, float(movers.time[-1]))
    settings = cast.settings
    checked = [
        id
        for id, role in cast.roles.items()
        if (id in movers.places or id == cast.target) and role.size >= settings.min_size
    ]
    evidence.diagnostics["checked_actors"] = checked
    if any(finding.outcome == "fail" for finding in evidence.findings):
        return
    if not checked:
        message = "no actor was checked, since none is both found and as large as `min_size`"
        evidence.add("preservation", "nothing_checked", None, span, message, is_sure=False)
        return
    travels = (movers.trajectory(place).travel for place in movers.places.values())
    unsettled = [id for id, role in cast.roles.items() if _may_move(cast, role)]
    if unsettled and all(travel < settings.standing_radius for travel in travels):
        names = ", ".join(unsettled[:_MOST_NAMED])
        message = f"nobody moves, but {names} may have to; if not, make their `state` stationary"
        evidence.add("preservation", "nobody_moves", None, span, message, is_sure=False)
