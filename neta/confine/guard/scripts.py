"""Reads sed and awk programs for anything that writes a file or runs a command."""

import re

from neta.confine.guard.words import NUMBER, Objection, is_literal, quote

_BRACKETS = r"\[\^?\]?(?:\[:\w+:\]|[^]\n])*+\]"


def _delimited(delimiter: str, brackets: bool) -> str:
    """A pattern for text up to and including a delimiter. In a regular expression, brackets may hold one."""
    single = rf"{_BRACKETS}|(?!{delimiter})[^\\\n[]" if brackets else rf"(?!{delimiter})[^\\\n]"
    return rf"(?:\\(?s:.)|{single})*+{delimiter}"


def check_sed(script: str) -> None:
    address = (
        rf"(?:[+~]?\d+(?:~\d+)?|\$|(?:/{_delimited('/', True)}|\\(?P<d>[^\\\n]){_delimited('(?P=d)', True)})[IM]*)"
    )
    harmless = re.compile(
        rf"[\s;,!{{}}]+|{address}|#.*|[pPdDnNgGhHxz=F]|[lqQ] *\d*|[:btT] *\w*(?=[\s;}}]|$)"
        r"|[aic](?:\\(?s:.)|[^\\\n])*+|[rR][^\n;]*$"
        rf"|s(?P<s>[^\\\n]){_delimited('(?P=s)', True)}{_delimited('(?P=s)', False)}[gpiImM\d]*+(?= *(?:[;}}#\n]|$))"
        rf"|y(?P<y>[^\\\n]){_delimited('(?P=y)', False) * 2}"
    )
    script, position = _known("sed", script), 0
    while position < len(script):
        step = harmless.match(script, position)
        if not step:
            raise Objection(f"{quote(script[position:])} in a sed script may write a file or run a command")
        position = step.end()


def check_awk(program: str) -> None:
    token_pattern = re.compile(r'(?:[ \t]|\\\n)+|#.*|"(?:\\(?s:.)|[^"\\\n])*"|[\w.]+|\|\||&&|>=|>>|\+\+|--|(?s:.)')
    regex = re.compile(rf"/{_delimited('/', False)}")
    program, position = _known("awk", program), 0
    previous, depth, printing_at = "\n", 0, None
    while position < len(program):
        divides = previous in (")", "]", "++", "--") or previous[0] == '"' or re.fullmatch(r"[\w.]+|/.+", previous)
        literal = None if divides and previous not in ("print", "printf", "return") else regex.match(program, position)
        step = literal or token_pattern.match(program, position)
        assert step
        token, start, position = step[0], position, step.end()
        if token.startswith((" ", "\t", "\\\n", "#")):
            continue
        redirects = token in (">", ">>") and printing_at is not None and depth <= printing_at
        if redirects and re.compile(r' *"/dev/(?:stderr|stdout|null)" *(?:[;}\n]|$)').match(program, position):
            redirects = False
        # Awks disagree on a slash inside brackets or after a parenthesis: the rest must be harmless either way.
        ambiguous = (literal and token.rfind("[") > token.rfind("]")) or (token == "/" and previous == ")")
        hides = ambiguous and any(program.find(danger, start) >= 0 for danger in ("system", "|", ">", "@"))
        if redirects or hides or token in ("|", "@", '"') or re.fullmatch(r"[\d.e]*system", token):
            raise Objection(f"{quote(program[start:])} in an awk program may write a file or run a command")
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token in ("print", "printf"):
            printing_at = depth
        elif token in (";", "}") or (token == "\n" and previous not in (",", "&&", "||", "?", ":")):
            printing_at = None
        previous = previous if token == "\n" and printing_at is not None else token


def _known(program: str, script: str) -> str:
    script = script.replace(NUMBER, "1")
    if not is_literal(script):
        raise Objection(f"the {program} script {quote(script)} is not known beforehand")
    return script
