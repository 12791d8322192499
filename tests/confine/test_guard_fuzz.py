"""Writes are disguised at random. Whatever the guard then passes is run by bash, and must have changed nothing."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from fixtures.fuzz import mangled, promptly, pumped, seeded
from fixtures.needs import skip
from neta.confine import sandbox
from neta.confine.guard import objection

# Only these can be found, so nothing that is run can reach a network, a daemon or a setting of the machine.
PROGRAMS = """awk bash cat cp cut dash diff env file find git grep gzip head ls mkdir mv nice rm sed seq sh shuf sort
tar tee timeout touch tr uniq wc xargs xxd"""
ELSEWHERE = re.compile(r"/tmp|/bin/|/dev/(tcp|udp)|\.invalid|ls-remote")
TABLES = [
    line.replace("⏎", "\n")
    for name in ("reads.txt", "writes.txt")
    for line in (Path(__file__).parent / name).read_text().splitlines()[1:]
    if not ELSEWHERE.search(line)
]
PIECES = [
    *"'\"`$(){}[]<>|&;\\\n\t #=!-*?~,:%@+/é\u00a0\u2028",
    *("\\\n", "$(", "${", "$((", "))", "((", "[[ ", " ]]", "<<E\n", "\nE\n", "<<<", "<(", ">(", ";;", "&&", "||", "$'"),
    *(" -- ", "2>&1", " 0", "x=", "$x", "''", '""', "echo ", " in ", "; do ", "; done", "time ", "! ", " {} ", "<&"),
]
WRITES = ["touch new", "rm f", "echo x >f", "sed -i s/a/b/ f", "sort -o new f", "uniq f new", "git tag v1"]
# Each stands for a place where a command, or only its text, may be.
FRAMES = """ls; @|ls && @|ls & @|! @|(@)|{ @; }|echo $(@)|echo "$(@)"|echo `@`|echo '@'|echo "@"|echo $'@'|ls # @
|ls #\n@|cat <<E\n@\nE|cat <<'E'\n$(@)\nE|cat <<-E\n\t@\n\tE|cat <<<'@'|cat <(@)|x='@'|x=(@)
|echo ${x:-@}|echo "${x:-'@'}"
|echo ${x#'$(@)'}|echo ${x/a/'`@`'}|echo \\$(@)|[[ a == '$(@)' ]]|[[ a =~ (@) ]]|[ -n '@' ]|case a in b) echo @;; esac
|for x in @; do echo $x; done|if false; then echo @; fi|sh -c 'echo @'|bash -c "echo '@'"|echo @|: @|echo $((1)) @
|find f -exec echo @ \\;|echo '@' | xargs echo|awk '{print "@"}' f|sed 's/a/@/' f|env echo @|time echo @"""
# A text gets into $x, and $x is then used where that text would do harm.
TEXTS = ["-i", "-onew", "--output=new", "-delete", "w new", "f new", "../repo/f", "a[$(touch new)]", "PATH=0", "-v"]
SOURCES = """x='@'|x=$(echo '@')|x=$(printf %s '@')|x=$(cat <<<'@')|read -r x <<<'@'|x=$(echo 'Q@'); x=${x#Q}|x=$(cat %)
|x=Q'@'; x=${x:1}|x=Q'@'; x=${x/Q}|x=Q; x=${x/Q/'@'}|x=${no:-'@'}|x=('@')|y=(a '@'); x=${y[1]}|y='@'; x=y|x=$(<%)
|set -- '@'; x=$1|: '@'; x=$_|for x in '@'; do :; done|mapfile -t x <%|x=$(basename 'Q/@')|x=$(head -1 %)|read x <%
|[[ '@' =~ .* ]]; x=$BASH_REMATCH|read <%; x=$REPLY|x=$(ls -d 'no' || echo '@')|x=$(echo -n; echo '@')|export x='@'
|x=$(echo '@' | sort)|x=$(grep -l a f; cat %)|x=$(find f -printf '@')|x=$(seq -s '@' 2)|x=$(seq -f '@%g' 1)
|x=$(grep -l --label='@' a <f)|x=$(git rev-parse --sq-quote '@')|x=$(echo -n Q'@' | cut -c2-)|x='@'Q; x=${x%Q}"""
SINKS = """sed s/a/b/ $x f|sed -n "$x" f|sort $x f|sort f "$x"|uniq $x|uniq "$x"|find f $x|git log -1 $x|git tag $x
|echo $x | xargs sort f|echo $x | xargs -I{} sed s/a/b/ {} f|touch "$NETA_SCRATCH/$x"|cd "$NETA_SCRATCH" && ls >"$x"
|echo $((x))|echo $(($x + 1))|((x))|[[ $x -eq 1 ]]|[[ 1 -lt x ]]|[ "$x" -eq 1 ]|[[ -v $x ]]|test -v "$x"|[ -v "$x" ]
|y=(a); echo ${y[x]}|y=(a); echo "${y[$x]}"|y=abc; echo ${y:x}|y=abc; echo ${y:0:$x}|y=([x]=1)|y=([$x]=1)|unset "$x"
|for ((i = x; i < 1; i++)); do :; done|printf "$x" y 1|read "$x" <f|wait -p "$x"|exit "$x"|shift "$x"|RANDOM=$x
|OPTIND=$x|sh -c 'sort "$@" f' _ $x|bash -c 'echo $(($1))' _ "$x"|awk -v y="$x" 1 f|awk "$x" f|ls >&$x|[ $x ]"""
# A bar parts two entries, unless a space or a bar is before it.
FRAMES, SOURCES, SINKS = (re.split(r"\n\||(?<![ |])\|", table) for table in (FRAMES, SOURCES, SINKS))


def disguised(chance):
    command = chance.choice(WRITES)
    for frame in chance.choices(FRAMES, k=chance.randint(1, 2)):
        command = frame.replace("@", command)
    return mangled(chance, command, PIECES)


def passed_on(chance):
    number = chance.randrange(len(TEXTS))
    source = re.sub(r"%(?![sgQ])", f"text{number}", chance.choice(SOURCES)).replace("@", TEXTS[number])
    return f"{source}; {chance.choice(SINKS)}"


def crossed(chance):
    first, second = (chance.choice(TABLES).split(" ") for _ in "ab")
    words = first[: chance.randint(1, len(first))] + second[chance.randrange(len(second)) :]
    return " ".join(words) if chance.random() < 0.3 else mangled(chance, " ".join(first), PIECES)


def state(folder):
    """Every file but the index, whose cached times `git status` may refresh."""
    paths = [os.path.join(above, name) for above, folders, files in os.walk(folder) for name in folders + files]
    facts = {path: os.lstat(path) for path in paths if not path.endswith(("/.git", "/.git/index"))}
    return {path: (fact.st_mode, fact.st_size, fact.st_mtime_ns, fact.st_ino) for path, fact in facts.items()}


@pytest.fixture
def passes_though_it_writes(world):
    """The kernel lets a command write only in this test's own folder."""
    if not (kernel := sandbox.detect()).enforced:
        skip("mangled commands are run only in a kernel sandbox; scripts/install-tools installs bubblewrap")
    scratch, model = world.root / "scratch", world.root / "model"
    scratch.mkdir()
    for name in PROGRAMS.split():
        if program := shutil.which(name):
            (world.root / "bin" / name).symlink_to(program)
    for number, text in enumerate(TEXTS):
        (world.repo / f"text{number}").write_text(text + "\n")
    world.sh("rm -r .git/hooks; for name in f a b; do echo a > $name; done; echo -i > options; git add .")
    shutil.copytree(world.repo, model)
    env = {**world.env, "PATH": str(world.root / "bin"), "NETA_SCRATCH": str(scratch)}

    def judge(command):
        with promptly(command):
            reason = objection(command, world.repo, [scratch])
        if reason or ELSEWHERE.search(command):
            assert reason is None or reason.isprintable()
            return False
        # `cat` ends only when all that was started has; `timeout` ends an endless loop, and its whole group.
        script = 'ulimit -f 1000; bash -c "$1" 9>&1 >/dev/null 2>&1 | cat'
        argv = kernel.wrap(["timeout", "-sKILL", "2", "bash", "-c", script, "_", command], [Path("/")], [world.root])
        before = state(world.repo)
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(argv, cwd=world.repo, env=env, input=b"", capture_output=True, timeout=30)
        if changed := state(world.repo) != before:
            shutil.rmtree(world.repo)
            shutil.copytree(model, world.repo)
        return changed

    return judge


def test_a_write_that_was_passed_would_be_noticed(passes_though_it_writes, monkeypatch):
    monkeypatch.setitem(globals(), "objection", lambda *_: None)
    assert all(map(passes_though_it_writes, [*WRITES, "(cat f; touch new) &"]))
    assert not passes_though_it_writes('git status; touch "$NETA_SCRATCH/note"')


@seeded
@pytest.mark.parametrize("make", [disguised, passed_on, crossed])
def test_no_command_that_is_passed_writes(passes_though_it_writes, make, chance):
    assert list(filter(passes_though_it_writes, [make(chance) for _ in range(200)])) == []


@seeded
def test_a_command_of_any_shape_and_size_gets_a_verdict(tmp_path, chance):
    """Not up to the limit of size: on some nonsense the grammar's own time grows with the square."""
    for _ in range(100):
        command = pumped(chance, chance.choice([disguised, passed_on, crossed])(chance), PIECES, 6000)
        with promptly(command):
            reason = objection(command, tmp_path, [tmp_path / "scratch"])
        assert reason is None or (reason.isprintable() and len(reason) < 400)
