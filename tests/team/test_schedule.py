"""Seeded random histories of the rules that decide who may work."""

import random

import pytest

from neta.team.lifecycle import ACTIVE, NEXT, Event, State, allows
from neta.team.schedule import Schedule

BROKEN = (State.FAILED, State.KILLED, State.INTERRUPTED)


class Team:
    """Drives the schedule and the lifecycle as the hub does, with no process."""

    def __init__(self, seats):
        self.seats, self.schedule = seats, Schedule(seats)
        self.state, self.kind, self.size, self.after = {}, {}, {}, {}
        self.granted = {}  # worker: (has the slot, seats)
        self.wanted = {}
        self.line = []  # writers, in the order in which they became free to start

    def delegate(self, kind, size, after):
        name = f"w{len(self.state)}"
        self.state[name], self.kind[name], self.size[name], self.after[name] = State.QUEUED, kind, size, after
        self.join(name)

    def awaited(self, name):
        return [other for other in self.after[name] if self.state[other] is not State.DONE]

    def join(self, name):
        if any(self.state[other] in BROKEN for other in self.awaited(name)):
            self.move(name, Event.FAIL)
        else:
            self.claim(name, self.kind[name] == "writer", self.size[name], self.awaited(name))

    def claim(self, name, slot, seats, after=()):
        self.granted.pop(name, None)
        self.line = [other for other in self.line if other != name] + ([name] if slot and not after else [])
        self.wanted[name] = (slot, min(seats, self.seats))
        self.schedule.join(name, slot=slot, seats=seats, after=after)

    def move(self, name, event):
        self.state[name] = state = NEXT[self.state[name]][event]
        if event is Event.SEND:
            for other in (o for o, after in self.after.items() if name in after and self.state[o] is State.QUEUED):
                self.schedule.await_again(other, name)
                self.line = [each for each in self.line if each != other]
            self.join(name)
        elif state not in ACTIVE:
            self.schedule.leave(name)
            self.granted.pop(name, None)
            self.line = [other for other in self.line if other != name]
            dependents = self.schedule.dependents(name)
            if state is State.DONE:
                self.schedule.satisfy(name)
                free = [other for other in dependents if not self.schedule.awaits_others(other)]
                self.line += [other for other in free if self.kind[other] == "writer"]
            for other in dependents if state in BROKEN else ():
                if self.state[other] is State.QUEUED:
                    self.move(other, Event.FAIL)

    def admit(self):
        for name in self.schedule.admit():
            assert name not in self.granted
            self.granted[name] = self.wanted[name]
            if self.state[name] is State.QUEUED:
                self.move(name, Event.ADMIT)
        writers = [name for name, (slot, _) in self.granted.items() if slot]
        assert writers in ([], self.line[:1]), "two writers, or one out of turn"
        assert sum(seats for _, seats in self.granted.values()) <= self.seats

    def finish_everything(self):
        for _ in range(20 * len(self.state)):
            self.admit()
            for name, state in list(self.state.items()):
                if name in self.granted:
                    self.move(name, Event.PROMPT if state is State.STARTING else Event.FINISH)
                elif state is State.BLOCKED:
                    self.move(name, Event.SEND)
            if not any(state in (*ACTIVE, State.BLOCKED) for state in self.state.values()):
                return


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in range(0, 400, 100)], ids=str)
def test_no_order_of_events_gives_two_writers_or_strands_a_queued_one(seeds):
    for seed in seeds:
        dice = random.Random(seed)
        team = Team(seats=dice.choice([1, 2, 3, 100]))
        for _ in range(120):
            name = dice.choice(list(team.state)) if team.state else None
            if name is None or dice.random() < 0.2:
                after = dice.sample(list(team.state), min(len(team.state), dice.choice([0, 0, 0, 1, 2])))
                team.delegate(dice.choice(["reader", "writer", "writer", "isolated"]), dice.choice([1, 1, 2]), after)
            elif team.kind[name] == "isolated" and name in team.granted and dice.random() < 0.5:
                landing = team.granted[name][0]
                team.claim(name, not landing, team.size[name] if landing else 0)
            elif events := [e for e in NEXT[team.state[name]] if e is not Event.ADMIT]:
                team.move(name, dice.choice(events + [Event.FINISH] * 3 * (Event.FINISH in events)))
            team.admit()
        team.finish_everything()
        assert not [name for name, state in team.state.items() if state in ACTIVE], f"stranded, with seed {seed}"
        assert team.schedule.slot.holder is None


def test_a_large_worker_is_not_kept_out_by_small_ones_behind_it():
    schedule = Schedule(3)
    for name, seats in (("small", 1), ("large", 3), ("later", 1)):
        schedule.join(name, slot=False, seats=seats)
    assert schedule.admit() == ["small"]
    schedule.leave("small")
    assert schedule.admit() == ["large"]


def test_only_a_killed_worker_is_beyond_revival():
    ended = [state for state in State if state not in ACTIVE]
    assert [state for state in ended if not allows(state, Event.SEND)] == [State.KILLED]


def test_a_full_place_holds_up_only_its_own():
    schedule = Schedule(1, {"far": 2})
    for name, place in (("a", "far"), ("b", "far"), ("c", "far"), ("d", None)):
        schedule.join(name, slot=False, seats=0 if place else 1, place=place)
    assert schedule.admit() == ["a", "b", "d"]
    schedule.join("a", slot=True, seats=0)  # to land
    assert schedule.admit() == ["c", "a"]
