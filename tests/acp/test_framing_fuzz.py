"""Whatever a launcher prints and wherever the stream is cut, each whole message is taken, in order, and no other."""

import json

import anyio

from fixtures.fuzz import mangled, promptly, pumped, seeded
from neta.acp.lines import messages_in, read_lines
from neta.acp.peer import Disconnected, Peer, RpcError, line_of

NOISE = [b"npm notice ", b"\x1b[0m", b"\x1b]0;{title}\x07", b"{}", b"{", b"}", b'{"level":30}', b"\r", b"\xff", b"\0"]
NOISE += [b"\xef\xbb\xbf", b'"', b"[", b" ", b"\xe2\x80\xa8"]
PIECES = [*NOISE, b"\n", b'"id":', b"9" * 5000, b"1e999", b"NaN", b"\\ud800", b"null", b"[" * 990 + b"]" * 990, b"\\"]
QUOTED = {"jsonrpc": "2.0", "method": "quoted"}  # as in the arguments of a tool that tests some other server
ODD = [None, True, 1, 1.0, -1, "1", "", [], [1], {}, {"code": []}, {"code": True, "message": 5}, QUOTED, 1e300]


class Cut:
    """Both ends of a connection. It gives `data` in pieces of any size, and keeps what it is sent."""

    def __init__(self, chance, data):
        self.chance, self.data, self.sent = chance, data, []

    async def receive(self):
        await anyio.lowlevel.checkpoint()
        if not self.data:
            raise anyio.EndOfStream
        size = self.chance.choice((1, 2, 7, 60, 4000, len(self.data) // 3 + 1))
        piece, self.data = self.data[:size], self.data[size:]
        return piece

    async def send(self, line):
        self.sent.append(line)


def served(chance, data):
    """The notifications that a peer takes from these bytes, what it sends, and the outcome of its own request."""
    stream, heard = Cut(chance, data), []

    async def echo(method, params):
        return {"method": method}

    async def converse():
        peer = Peer(stream, stream, echo, lambda method, params: heard.append((method, params)))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(peer.serve)
            try:
                return await peer.request("ours", {})
            except (RpcError, Disconnected) as error:
                return type(error)

    with promptly(data):
        outcome = anyio.run(converse)
    return heard, stream.sent[1:], outcome


def a_notification(chance):
    text = "".join(chance.choices('a{}"\\\n\u2028é', k=chance.randrange(5)))
    return "update", {"text": text, "input": chance.choice(ODD), "more": 1}


def written(chance, notification):
    method, params = notification
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    return json.dumps(message, ensure_ascii=chance.random() < 0.5).encode()


@seeded
def test_lines_are_the_same_wherever_the_stream_is_cut(chance):
    async def lines(data, limit):
        return [line async for line in read_lines(Cut(chance, data), limit)]

    for _ in range(300):
        data, limit = bytes(chance.choices(b"aaab\r\n", k=chance.randrange(60))), chance.randrange(1, 12)
        expected = data.removesuffix(b"\n").split(b"\n") if data else []
        assert anyio.run(lines, data, limit) == [line if len(line) <= limit else None for line in expected]


@seeded
def test_noise_loses_no_message_and_half_a_message_is_none(chance):
    for _ in range(300):
        sent, data = [a_notification(chance) for _ in range(4)], b""
        for notification in sent:
            if chance.random() < 0.3:  # as from a process that was killed as it wrote
                data += written(chance, a_notification(chance))[: -chance.randrange(1, 40)] + b"\n"
            data += b"".join(chance.choices(NOISE, k=chance.choice((0, 1, 3, 30)))) + written(chance, notification)
            data += chance.choice([b"\n", b"\n", b"\r\n", b"\x1b[0m\n\n", b""])
            data += b"\n" * (not data.endswith(b"\n") and chance.random() < 0.5)
            data += written(chance, ("also", {})) + b"\n"
        heard = served(chance, data)[0]
        assert heard == [each for notification in sent for each in (notification, ("also", {}))], data


@seeded
def test_any_bytes_are_survived_and_answered_only_in_json(chance):
    def refuse(constant):
        raise ValueError(constant)

    for number in range(300):
        fields = chance.sample(["id", "id", "method", "params", "result", "error"], chance.randint(1, 4))
        line = line_of({field: chance.choice(ODD) for field in fields})
        line = mangled(chance, line, PIECES) if number % 50 else pumped(chance, line, PIECES, 100_000)
        heard, replies, outcome = served(chance, line + b"\n" + line_of({"method": "last"}))
        assert heard[-1] == ("last", {}) and (outcome in (RpcError, Disconnected) or isinstance(outcome, dict))
        assert all(json.loads(reply, parse_constant=refuse)["jsonrpc"] == "2.0" for reply in replies)


def test_a_message_that_another_object_quotes_is_none():
    outer = json.dumps({"log": QUOTED, "more": 1}).encode()
    assert [list(messages_in(line)) for line in (outer, outer[:-2])] == [[outer.decode()], [outer[:-2].decode()]]


@seeded
def test_only_its_own_number_answers_a_request(chance):
    others = b"".join(line_of({"id": other, "result": {"is": "wrong"}}) for other in (True, "1", [1], None, 2))
    assert served(chance, others + line_of({"id": 1, "result": {"is": "right"}}) + b"\n" * 99)[2] == {"is": "right"}
