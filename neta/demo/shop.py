"""The repository of the page's demo, and what the scripted model does there for as long as it is asked."""

import hashlib
import re
import shlex
import sys

from neta.demo.script import Conversation, Step

TASK = "Add discount codes to the checkout, and publish the price list."
CHECK = "sh test.sh"
PUBLISH = "sh publish.sh"

_CART = '''\
"""What a customer pays."""

from prices import PRICES

FREE_SHIPPING_FROM = 5000  # cents
SHIPPING = 490


def subtotal(items):
    return sum(PRICES[name] * count for name, count in items.items())


def total(items):
    cents = subtotal(items)
    return cents if cents >= FREE_SHIPPING_FROM else cents + SHIPPING
'''
_TESTS = """\
import unittest

from cart import total


class Total(unittest.TestCase):
    def test_a_small_order_pays_for_shipping(self):
        self.assertEqual(total({"tea": 1}), 1290)
"""
FILES = {
    "prices.py": 'PRICES = {"tea": 800, "pot": 3400, "cup": 1200}\n',
    "cart.py": _CART,
    "test_cart.py": _TESTS,
    "test.sh": f"{shlex.quote(sys.executable)} -B -m unittest -v\n",
    "publish.sh": "echo 'Published 3 prices. (Not really: this is a demo.)'\n",
}
_DISCOUNTS = '''\
"""Discount codes."""

PERCENT_OFF = {"WELCOME": 10, "TEATIME": 25}


def discounted(cents, code):
    if code is None:
        return cents
    return cents * (100 - PERCENT_OFF[code]) // 100
'''

_SURVEY = "Find where an order's total is worked out."
_BUILD = "Add discount codes to total(), with a test."
_ANNOUNCE = "Publish the price list."
_NOTE = "Write this task down, word for word:\n\n"
_PLAN = [
    {"name": "survey", "role": "scout", "tier": "apprentice", "task": _SURVEY},
    {"name": "discounts", "role": "worker", "tier": "expert", "task": _BUILD, "writer": True}
    | {"after": ["survey"], "verify": [CHECK], "review": {}},
    {"name": "publish", "role": "worker", "tier": "journeyman", "task": _ANNOUNCE, "writer": True, "after": ["survey"]},
]


def _edit(path: str, old: str, new: str) -> Step:
    return "edit_file", {"path": path, "old": old, "new": new}


def _add_test(name: str, body: str) -> Step:
    first = "class Total(unittest.TestCase):\n"
    return _edit("test_cart.py", first, f"{first}    def test_{name}(self):\n        {body}\n\n")


def _commit(message: str) -> Step:
    return "shell", {"command": f"git add -A && git commit -qm {shlex.quote(message)}"}


_BUILDING: list[Step] = [
    ("read_file", {"path": "cart.py"}),
    ("write_file", {"path": "discounts.py", "content": _DISCOUNTS}),
    _edit("cart.py", "from prices", "from discounts import discounted\nfrom prices"),
    _edit(
        "cart.py",
        "(items):\n    cents = subtotal(items)",
        "(items, code=None):\n    cents = discounted(subtotal(items), code)",
    ),
    _add_test("a_code_takes_its_share_off", 'self.assertEqual(total({"tea": 1}, "WELCOME"), 1210)'),
    _commit("Add discount codes"),
    '`total()` now takes a **discount code**:\n\n```python\ntotal({"tea": 1}, "WELCOME")  # 1210 cents\n```\n\n'
    "- The codes are in `discounts.py`.\n- The discount comes off before shipping is decided.",
]
_MENDING: list[Step] = [
    ("read_file", {"path": "discounts.py"}),
    _edit(
        "discounts.py",
        "    return cents * (",
        "    if code not in PERCENT_OFF:\n"
        '        raise ValueError(f"There is no discount code {code!r}")\n    return cents * (',
    ),
    ("read_file", {"path": "test_cart.py"}),
    _add_test("an_unknown_code_is_refused", 'self.assertRaises(ValueError, total, {"tea": 1}, "NOPE")'),
    _commit("Refuse an unknown discount code"),
    "An unknown code now raises a `ValueError` that names it, and a test holds that. "
    "(I am scripted: this is my one prepared fix, whatever you wrote.)",
]


def _noting(text: str) -> list[Step]:
    path = f"todo/{hashlib.sha256(text.encode()).hexdigest()[:6]}.md"
    done = f"A scripted model cannot do that, so I wrote it down in `{path}`, and committed."
    return [("write_file", {"path": path, "content": f"{text.strip()}\n"}), _commit("Note a task"), done]


def _worker(opening: str, prompts: list[str], answer: str) -> list[Step]:
    task, again = opening.partition("## Your task")[2].strip(), len(prompts) > 1
    if task.startswith("Review rw"):
        doubt = "The sums are right. One thing to decide: in `discounts.py`, an unknown code raises a bare `KeyError`."
        comments = "The follow-up is sound, and the checks pass on it." if again else doubt
        return [("neta_verdict", {"approve": True, "comments": comments}), "Approved."]
    if task.startswith(_SURVEY):
        found = "`total()` in **cart.py** adds up `PRICES`, then adds shipping below 5,000 cents."
        return [("read_file", {"path": "cart.py"}), found]
    if again:
        mends = task.startswith(_BUILD) and len(prompts) == 2
        return _MENDING if mends else _noting(prompts[-1].rpartition("From the user:")[2])
    if task.startswith(_ANNOUNCE):
        said = "The price list is published." if "Published 3" in answer else "That was denied, so I published nothing."
        return [("shell", {"command": PUBLISH}), said]
    return _BUILDING if task.startswith(_BUILD) else _noting(task.removeprefix(_NOTE))


def _leader(prompt: str, answer: str) -> list[Step]:
    if prompt.startswith("neta: "):
        news = "; ".join(f"**{name}** is {state}" for name, state in re.findall(r'(?m)^r[ow]\d+ "(.*?)" (\w+)', answer))
        wait = ("neta_wait", {"first": True, "timeoutSeconds": 1})
        return [wait, f"News from the team: {news}." if news else "Nothing is new. Give me a task when you have one."]
    if prompt == TASK:
        plan = (
            "A scout looks first. Then one writer adds the codes, with a check and a review, while another publishes."
        )
        return [("neta_goal", {"op": "init", "originalIntent": TASK}), ("neta_delegate", {"workers": _PLAN}), plan]
    writer = {"name": "note", "role": "worker", "tier": "journeyman", "task": _NOTE + prompt, "writer": True}
    return [("neta_delegate", {"workers": [writer]}), "I am scripted, so a writer will only write your task down."]


def shop_step(messages: Conversation) -> Step:
    """A turn begins with a prompt that follows a final message. Each of its requests gets the next step."""
    starts = [
        at
        for at, message in enumerate(messages)
        if message["role"] == "user" and messages[at - 1]["role"] != "tool" and not messages[at - 1].get("tool_calls")
    ]
    prompts, turn = [str(messages[at]["content"]) for at in starts], messages[starts[-1] :]
    opening, prompt = prompts[0], prompts[-1].rpartition("# The task\n")[2].strip()
    answer = next((str(message["content"]) for message in reversed(turn) if message["role"] == "tool"), "")
    steps = _worker(opening, prompts, answer) if "## Your task" in opening else _leader(prompt, answer)
    return steps[min(sum(message["role"] == "assistant" for message in turn), len(steps) - 1)]
