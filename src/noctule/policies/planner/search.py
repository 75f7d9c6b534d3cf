"""Finds when and where enough nodes first have room for a request, and books them."""

import math

from noctule.model.compiled import compiled, inlined
from noctule.model.sharing import WAYS
from noctule.model.state import State
from noctule.model.tables.bitsets import next_member
from noctule.model.tables.heap import pop, push
from noctule.model.tables.holdings import amounts_for
from noctule.model.tables.profiles import book_on_node, steps_from
from noctule.model.tables.timing import next_tick
from noctule.policies.planner.room import amounts_in, covers, needed_for, units_over, withheld_s


@compiled
def _first_room_s(state: State, shape: int, node: int, units: int, start_s: float) -> float:
    """When the node next has room for so many units, for the whole span of the search."""
    search, profiles = state.sharing.search, state.sharing.profiles
    needed, span_s, padding_s = needed_for(state, shape, node, units), search.span_s, state.plan.padding_s
    while start_s < math.inf:
        first, end = steps_from(state, node, start_s)
        for step in range(first, end):
            if profiles.time_s[step] > start_s + span_s + padding_s - 5e-7:
                break
            if not covers(amounts_in(profiles.spare, step), needed):
                start_s = profiles.time_s[step + 1] if step + 1 < end else math.inf
        from_s, until_s = withheld_s(state, node, start_s)
        if start_s + search.limit_s <= from_s:
            break
        start_s = until_s
    return start_s


@compiled
def _begin(state: State, shape: int, start_s: float) -> None:
    """A node that has not changed since the last search for this shape is not looked at again."""
    sharing, search, profiles = state.sharing, state.sharing.search, state.sharing.profiles
    for node in search.found[: search.found_count]:
        search.units[node] = 0
    search.count = search.found_count = search.total = 0
    search.time_s = start_s
    usable, way = (
        sharing.node_sets[sharing.shapes.node_set[shape]],
        sharing.entries.partition[search.entry] % WAYS,
    )
    spans = int(search.span_s * 1e6) * 1_000_003 + int(search.limit_s * 1e6)
    key = 2 * (spans * 0x2545F4914F6CDD1D + shape) + 1
    known_key, known_s, node = profiles.known_key[way], profiles.known_s[way], next_member(usable, usable, 0)
    while node >= 0:
        if known_key[node] != key:  # Bookings can only put that time off, so it is kept only if it had none.
            known_s[node] = _first_room_s(state, shape, node, 1, state.now_s)
            known_key[node] = 0 if profiles.is_booked[node] else key
        if known_s[node] < math.inf:
            push(search, max(known_s[node], start_s), node)
        node = next_member(usable, usable, node + 1)


@inlined
def _units_then(state: State, shape: int, node: int) -> int:
    search = state.sharing.search
    search.is_sure[node], search.sure_s[node] = True, search.time_s
    if search.time_s + search.limit_s > withheld_s(state, node, search.time_s)[0]:
        return 0
    return units_over(state, shape, node, search.time_s, search.time_s + search.span_s)


@compiled
def _await_more(state: State, shape: int, node: int) -> None:
    search = state.sharing.search
    if not (search.units[node] and state.sharing.shapes.spread[shape]):
        next_s = _first_room_s(state, shape, node, search.units[node] + 1, search.time_s)
        if next_s < math.inf:
            push(search, max(next_s, next_tick(search.time_s)), node)


@compiled
def _confirm(state: State, shape: int) -> None:
    """Drops the nodes that came free earlier, but have since run into a booking."""
    sharing, search, kept = state.sharing, state.sharing.search, 0
    for index in range(search.found_count):
        node = search.found[index]
        only_gains = not (sharing.profiles.is_booked[node] or sharing.maintenance.end[node])
        is_sure = search.is_sure[node] and (only_gains or search.sure_s[node] == search.time_s)
        if not is_sure and _units_then(state, shape, node) < search.units[node]:
            if not sharing.shapes.spread[shape]:  # Its place in the heap is too late now.
                _begin(state, shape, search.time_s)
                return
            search.total, search.units[node] = search.total - 1, 0
            _await_more(state, shape, node)
        else:
            search.found[kept] = node
            kept += 1
    search.found_count = kept


@compiled
def first_nodes_s(state: State, entry: int, not_before_s: float, span_s: float, limit_s: float) -> float:
    """When the entry's units first have room for that span, with no maintenance within that limit."""
    entries, search = state.sharing.entries, state.sharing.search
    shape, wanted = entries.shape[entry], entries.units[entry]
    alike = search.entry == entry and search.span_s == span_s and search.limit_s == limit_s
    goes_on = alike and search.not_before_s <= not_before_s <= search.time_s
    search.entry, search.span_s, search.limit_s, search.not_before_s = entry, span_s, limit_s, not_before_s
    if goes_on:
        _confirm(state, shape)
    else:
        _begin(state, shape, not_before_s)
    while search.total < wanted:
        if search.count == 0:
            return math.inf
        search.time_s = max(search.time_s, search.key[0])
        while search.count and search.key[0] <= search.time_s:
            node = pop(search)
            units = _units_then(state, shape, node)
            if units > search.units[node]:
                if search.units[node] == 0:
                    search.found[search.found_count], search.found_s[node] = node, search.time_s
                    search.found_count += 1
                search.total += units - search.units[node]
                search.units[node] = units
            _await_more(state, shape, node)
        if search.total >= wanted:
            _confirm(state, shape)
    return search.time_s


@compiled
def book_nodes(state: State, start_s: float) -> None:
    """Books what the last search found. The nodes that came free last go first, to leave others usable."""
    entries, search = state.sharing.entries, state.sharing.search
    shape, wanted, end = entries.shape[search.entry], entries.units[search.entry], search.found_count
    while wanted:
        first = end - 1
        while first and search.found_s[search.found[first - 1]] == search.found_s[search.found[end - 1]]:
            first -= 1
        for node in search.found[first:end]:
            if wanted:
                units = min(wanted, search.units[node])
                wanted -= units
                book_on_node(
                    state, node, start_s, start_s + search.span_s, amounts_for(state, shape, node, units)
                )
        end = first
