"""Which faults strike, when, and how."""

import asyncio
import signal
from collections.abc import Sequence
from random import Random
from time import monotonic

from benchmarks.soak import survey
from benchmarks.soak.receivers.http import MANNERS, HttpReceiver
from benchmarks.soak.record import Fault, FaultKind
from benchmarks.soak.servers import Listener, Server

STORE_SERVER = "store"

# In percent. Kills and restarts of the store stop the most work, so their shares decide how long a run takes.
_ONE_NODE: dict[FaultKind, int] = {"kill": 12, "freeze": 20, "tables restart": 18, "receiver down": 50}
_TWO_NODES: dict[FaultKind, int] = {
    "kill": 10,
    "freeze": 13,
    "long freeze": 2,
    "store restart": 10,
    "tables restart": 15,
    "receiver down": 50,
}
_SECONDS: dict[FaultKind, tuple[float, float]] = {
    "kill": (0, 0),
    "freeze": (0.05, 0.6),
    "long freeze": (10, 13),  # a lease lasts 8
    "store restart": (0, 0.2),
    "tables restart": (0, 1),
    "receiver down": (0.1, 1),
}
_SHUTDOWNS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}  # what `pg_ctl stop -m` sends


def plan(count: int, deliveries: int, nodes: Sequence[str], random: Random) -> list[Fault]:
    """Faults in the order in which they are due, with at least one of each kind if `count` allows.

    A kill resets memory and open files. So the first node is killed only early in the run, and watched after that.
    """
    shares = _ONE_NODE if len(nodes) == 1 else _TWO_NODES
    spared_from = deliveries * (0.6 if len(nodes) == 1 else 0.2)
    kinds = [kind for kind, percent in shares.items() for _ in range(max(1, count * percent // 100))]
    faults = []
    for kind in (kinds + ["receiver down"] * count)[:count]:
        due = random.uniform(0, spared_from if kind == "kill" and len(nodes) == 1 else deliveries)
        match kind:
            case "kill":
                target, manner = random.choice(nodes if due <= spared_from else nodes[1:]), ""
            case "freeze" | "long freeze":
                target, manner = random.choice(nodes), ""
            case "store restart" | "tables restart":
                target = STORE_SERVER if kind == "store restart" else survey.TABLES.name
                manner = random.choice(list(_SHUTDOWNS))
            case _:
                route = random.choice([route for route in survey.ROUTES if route.kind != "tables"])
                target, manner = route.name, random.choice(MANNERS) if route.kind == "http" else ""
        faults.append(Fault(kind, target, int(due), random.uniform(*_SECONDS[kind]), manner))
    return sorted(faults, key=lambda fault: fault.due)


async def strike(fault: Fault, target: Listener) -> None:
    """Cause a fault, and end it. It waits for an earlier one on the same target, and overlaps with all others."""
    async with target.struck:
        fault.began_at = monotonic()
        if isinstance(target, HttpReceiver):
            await target.be_down(fault.manner, fault.seconds)
        else:
            assert isinstance(target, Server)
            await (_freeze if fault.kind in ("freeze", "long freeze") else _restart)(fault, target)
        fault.ended_at = monotonic()


async def _freeze(fault: Fault, server: Server) -> None:
    server.send_signal(signal.SIGSTOP)
    await asyncio.sleep(fault.seconds)
    server.send_signal(signal.SIGCONT)


async def _restart(fault: Fault, server: Server) -> None:
    await server.stop(_SHUTDOWNS.get(fault.manner, signal.SIGKILL))
    await asyncio.sleep(fault.seconds)
    await server.start()
