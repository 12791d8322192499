"""A link's end, while its calls are being answered."""

import os

import anyio

from neta.base.tasks import alongside
from neta.confine.pipes import Pipe
from neta.places.link import Link, Method

OUTER, INNER = Method("outer", None), Method("inner", None)


def test_a_cut_link_ends_at_once_whatever_its_handlers_wait_for():
    async def cut():
        (far_in, hub_out), (hub_in, far_out) = pipes = [[*map(Pipe, os.pipe())] for _ in range(2)]
        hub, far = Link(hub_in, hub_out, "far"), Link(far_in, far_out, "hub")
        called_back, served, in_time = anyio.Event(), anyio.Event(), []

        async def call_back(_):
            try:
                await far.call(INNER, None)
            finally:  # as a thread that cannot be cancelled
                with anyio.move_on_after(20, shield=True):
                    await far.ended.wait()
                in_time.append(far.ended.is_set())

        async def never_answer(_):
            called_back.set()
            await anyio.sleep_forever()

        async def serve_far():
            await far.serve()
            served.set()

        far.keep_lease(600)
        far.offer(OUTER, call_back)
        hub.offer(INNER, never_answer)
        async with alongside(serve_far):
            async with alongside(hub.serve, lambda: hub.call(OUTER, None)):
                await called_back.wait()
            hub_out.close()
            await served.wait()
        for pipe in (*pipes[0], *pipes[1]):
            pipe.close()
        return in_time

    assert anyio.run(cut) == [True]
