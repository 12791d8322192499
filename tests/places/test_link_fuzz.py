"""Whatever comes down the stream from a place, a call ends: with its own answer, a refusal, or the link's loss."""

import os
from contextlib import ExitStack, suppress

import anyio

from fixtures.fuzz import mangled, promptly, pumped, seeded
from neta.acp.peer import line_of
from neta.base.errors import Refused
from neta.confine.pipes import Pipe
from neta.places import messages
from neta.places.link import Link, LinkLost, Method

METHODS = [one for one in vars(messages).values() if isinstance(one, Method)]
ECHO, NOTE = Method("echo", str, str), Method("note", str)
ODD = [None, True, -1, 1e300, "", "\ud800", "../x", "a" * 40, [], ["a", "b"], [[]], {}, {"state": {}}, {"a": None}]
PIECES = [*(bytes([byte]) for byte in b'{}[]",:\\\n\r\0\xff'), b"Last login: today\n", b"9" * 5000, b"NaN", b"[" * 990]


def with_link(chance, data, act, closes=True):
    """Runs `act` on a link whose other end writes `data` in pieces, once it has been asked something."""

    async def play():
        (incoming, far_out), (far_in, outgoing) = (map(Pipe, os.pipe()) for _ in "ab")
        link = Link(incoming, outgoing, "box")
        link.keep_lease(3600)

        async def far_side():
            while b"{" not in await far_in.receive():
                continue
            tasks.start_soon(far_in.keep_tail, 1)
            rest = data
            while rest:
                size = chance.choice((1, 9, 200, len(rest) // 2 + 1))
                await far_out.send(rest[:size])
                rest = rest[size:]
                await anyio.lowlevel.checkpoint()
            if closes:
                far_out.close()

        with ExitStack() as pipes:
            for pipe in (incoming, outgoing, far_in, far_out):
                pipes.callback(pipe.close)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(link.serve)
                tasks.start_soon(far_side)
                with anyio.fail_after(60):
                    outcome = await act(link)
                tasks.cancel_scope.cancel()
        return outcome

    with promptly(data):
        return anyio.run(play)


@seeded
def test_a_damaged_stream_gives_the_right_answer_or_is_lost_and_never_leaves_a_call_waiting(chance):
    notes = ["one", "{two", 'th"ree\n']
    lines = [line_of({"method": "note", "params": {"given": note}}) for note in notes]
    whole = b"\n".join([*lines, line_of({"id": 1, "result": {"answer": "é"}})])

    async def ask(link):
        link.listen(NOTE, (heard := []).append)
        with suppress(LinkLost):
            return await link.call(ECHO, "é"), heard
        return None

    assert with_link(chance, whole, ask) == ("é", notes)
    for _ in range(80):
        # A stray writer's lines land anywhere. A dead connection cuts the stream anywhere.
        place, stray = chance.randrange(len(whole)), chance.choice([b"Killed\n", b"{\n", b"\x1b[0m\r\n", b"\n"])
        assert with_link(chance, whole[:place] + stray + whole[place:], ask, closes=False) in (None, ("é", notes))
        assert with_link(chance, whole[: min(place, len(whole) - 2)], ask) is None


@seeded
def test_any_message_for_any_method_is_taken_or_refused(chance):
    async def ignore(given):
        raise Refused("No.")

    async def ask(link):
        for one in METHODS:
            link.offer(one, ignore)
            link.listen(one, lambda given: None)
        with suppress(Refused):
            await link.call(Method("ask", str, method.answer), "x")
        await link.ended.wait()
        return link.why

    for number in range(80):
        method, value = chance.choice(METHODS), chance.choice(ODD)
        name = chance.choice([method.name, method.name, "abandon", "leaving", value])
        params = {"call": chance.choice(ODD), "given": value, "why": value}
        forms = [{"method": name, "params": params}, {"id": value, "method": name, "params": params}]
        forms += [{"id": 1, "result": {"answer": value}}, {"id": 1, "error": value}]
        data = b"".join(map(line_of, chance.choices(forms, k=3)))
        if number % 2:
            data = mangled(chance, data, PIECES) if number % 25 else pumped(chance, data, PIECES, 20_000)
        why = with_link(chance, data, ask)
        assert why and why.isprintable() and len(why) < 1000
