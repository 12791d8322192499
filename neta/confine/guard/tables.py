"""What the guard knows about programs and variables. Data only."""

from neta.confine.guard.usage import SafeUse


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SYSTEM_FOLDERS = _set("/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin")
HARMLESS_TARGETS = _set("/dev/null /dev/stdout /dev/stderr /dev/fd/1 /dev/fd/2")
SET_BY_THE_SHELL = _set("_ @ - REPLY OPTARG MAPFILE BASH_REMATCH BASH_COMMAND BASH_EXECUTION_STRING BASH_ARGV")

DANGEROUS_VARIABLE = (
    r"[A-Z]*PATH|HOME|IFS|ENV|SHELL\w*|BASH\w*|ZDOTDIR|PS\d|PROMPT\w*|GLOBIGNORE|EXECIGNORE|POSIXLY_CORRECT|(?:OLD)?PWD"
    r"|(?:GIT|GH|LD|DYLD|XDG|NETA|NODE|NPM|npm|PIP|UV|CARGO|RUSTUP|GCONV|GLIBC|MALLOC|SSH|GPG|TAR|BAT|XZ|DOCKER)_\w*"
    r"|(?:PYTHON|PERL|RUBY|LESS|MAN|AWK|GAWK|JAVA|JDK|GNUPG|RIPGREP|OPENSSL|SSLKEY)\w*"
    r"|GO(?:FLAGS|ROOT|ENV|TOOLCHAIN|PROXY|CACHE|MODCACHE|TMPDIR)|\w*(?:PAGER|EDITOR|BROWSER|ASKPASS|_OPTIONS|_OPTS)"
    r"|VISUAL|TMPDIR|TMPPREFIX|HISTFILE|TAPE|GZIP|BZIP2?|UNZIP|UNZIPOPT|(?:READ)?NULLCMD|(?i:\w*_proxy)"
    r"|S?RANDOM|OPTIND|HISTCMD|SECONDS|LINENO"  # what these are given is worked out as arithmetic
)
HARMLESS_SETTING = (
    r"(?:GIT_|GH_|MAN)?PAGER=(?:cat)?|GIT_(?:OPTIONAL_LOCKS|TERMINAL_PROMPT)=0|PYTHONDONTWRITEBYTECODE=1|MANWIDTH=\d+"
)

# No argument makes these write or run anything.
READERS = _set("""
    : [ true false exit return break continue shift sleep echo pwd test type which whereis dirs jobs
    cat tac nl head tail wc ls dir vdir stat du df readlink realpath basename dirname namei lsattr getfacl
    grep egrep fgrep zgrep zcat bzcat xzcat look strings od hexdump cut paste join comm tr rev fold fmt pr column
    colrm col expand unexpand numfmt tsort seq expr factor cal cmp diff jq gojq
    cksum sum md5 md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum zipinfo
    id whoami groups who users logname tty uname nproc uptime free printenv locale getconf getent sw_vers lsb_release
    ps pgrep pidof pstree lscpu netstat readelf size
""")

# These print numbers, or names of files and revisions, which may be passed on as arguments.
PRINTS_NUMBERS = _set(": [ test true false exit return break continue shift wait sleep nproc pgrep pidof")
PRINTS_NAMES = _set("ls pwd which readlink realpath basename dirname whoami uname wc date fd fdfind")
PASSES_LINES_ON = {
    "cat": SafeUse(flags=""),
    "tac": SafeUse(flags=""),
    "head": SafeUse(valued="-n", flags="-NUMBER -z"),
    "tail": SafeUse(valued="-n", flags="-NUMBER -z"),
    "sort": SafeUse(valued="-k -t", flags="-u -r -n -V -z -f -h"),
    "uniq": SafeUse(flags="-u -d -z"),
    "grep": SafeUse(flags="-v -E -F -i -w -x -z"),  # after its pattern
}

_GREP_VALUES = "-e -f -m -A -B -C"
# With no more than these, grep and rg print only what -l or -c asks for.
PLAIN_SEARCH = SafeUse(
    valued="-e -f -m -g -t -T --regexp --glob --type --include --exclude --exclude-dir",
    flags="-l -L -c -r -R -i -v -w -x -s -n -E -F -P -I -S -U -Z -0 -u -a --null --hidden --no-ignore --count "
    "--recursive --ignore-case --fixed-strings --files --files-with-matches --files-without-match",
)
_DECOMPRESSOR = SafeUse(flags="-d -k -q -v -f --decompress", needs="-c -l -t --stdout --list --test")

READERS_BY_USAGE = {
    "sort": SafeUse(valued="-k -t -S", forbidden="-o --output -T --temporary-directory --compress-program"),
    "uniq": SafeUse(valued="-f -s -w --skip-fields --skip-chars --check-chars", operands=1),
    "shuf": SafeUse(valued="-n -i", forbidden="-o --output"),
    "xxd": SafeUse(valued="-l -s -c -g -o -n", flags="-a -b -e -i -p -r -u", operands=1),
    "base64": SafeUse(forbidden="-o --output"),
    "iconv": SafeUse(valued="-f -t", forbidden="-o --output"),
    "tree": SafeUse(forbidden="-o -R"),
    "file": SafeUse(valued="-e -F -f -m", forbidden="-C --compile"),
    "date": SafeUse(valued="-d -r --date --reference", attached="-I -v", flags="-u -R --utc --iso-8601 --rfc-3339"),
    "hostname": SafeUse(flags="-f -s -i -I -d --fqdn", operands=0),
    "rg": SafeUse(valued=f"{_GREP_VALUES} -g -t -T -r -E -j -M --glob --regexp", forbidden="--pre --hostname-bin"),
    "ag": SafeUse(forbidden="--pager"),
    "fd": SafeUse(valued="-e -t -E -d -S -c", forbidden="-x -X --exec --exec-batch"),
    "fdfind": SafeUse(valued="-e -t -E -d -S -c", forbidden="-x -X --exec --exec-batch"),
    "yq": SafeUse(attached="-o -p -I", forbidden="-i --inplace --in-place -s --split-exp --split-exp-file"),
    "less": SafeUse(flags="-N -R -S -F -X"),
    "wait": SafeUse(flags="-n -f"),
    "more": SafeUse(flags=""),
    "man": SafeUse(flags="-k -f -w"),
    "nm": SafeUse(forbidden="--plugin"),
    "objdump": SafeUse(forbidden="--plugin"),
    "lsof": SafeUse(attached="-i -s -p -c -u -d", flags="-n -P -t -a"),
    "ss": SafeUse(flags="-t -u -l -n -p -a -x -4 -6 -H -s"),
    "tokei": SafeUse(),
    "cloc": SafeUse(valued="--exclude-dir --include-lang --exclude-lang", flags="--by-file --quiet --json --csv"),
    "shellcheck": SafeUse(),
    "tar": SafeUse(valued="-f --file", flags="-v -z -j -J --zstd --gzip --verbose --wildcards", needs="-t --list"),
    "unzip": SafeUse(flags="-q", needs="-l -p -t -v"),
    **dict.fromkeys(("gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz", "zstd"), _DECOMPRESSOR),
}

# Writers that may be aimed at the scratch folder: every operand is a target.
SCRATCH_WRITERS = {
    "tee": SafeUse(flags="-a -i --append"),
    "mkdir": SafeUse(valued="-m", flags="-p -v --parents"),
    "touch": SafeUse(valued="-d -t -r", flags="-a -c -m"),
}

# Programs that run the command after their options, and how many operands come before it.
WRAPPERS = {
    "timeout": (SafeUse(valued="-k -s --kill-after --signal", flags="-v --preserve-status --foreground"), 1),
    "nice": (SafeUse(valued="-n", flags="-NUMBER"), 0),
    "stdbuf": (SafeUse(valued="-i -o -e", flags=""), 0),
    "time": (SafeUse(flags="-p"), 0),
    "command": (SafeUse(flags="-p -v -V"), 0),
    "builtin": (SafeUse(flags=""), 0),
    "exec": (SafeUse(flags=""), 0),
}
ENV = SafeUse(valued="-u -C --unset --chdir", flags="-i -0 --ignore-environment --null")
XARGS = SafeUse(
    valued="-n -L -P -I -d -s -a -E --max-args --max-procs --delimiter --arg-file",
    attached="-i",
    flags="-0 -r -t -x --null --no-run-if-empty --verbose",
)
SHELLS = _set("sh bash dash zsh")
SHELL = SafeUse(valued="-o", flags="-e -u -x -l --norc --noprofile", needs="-c -n")
SET = SafeUse(valued="-o", flags="-e -u -x -v -f -E")
SHELL_OPTIONS = _set("pipefail errexit nounset xtrace noglob globstar nullglob dotglob nocaseglob failglob")
READ = SafeUse(valued="-d -n -N -t -u -p -a", flags="-r -s")
MAPFILE = SafeUse(valued="-d -n -s -u", flags="-t")

FIND_RUNS = _set("-exec -execdir")
FIND_WRITES = _set("-delete -fprint -fprint0 -fprintf -fls -ok -okdir")
FIND_VALUED = _set("""
    -name -iname -path -ipath -wholename -regex -iregex -type -newer -newermt -size -perm -user -group
    -mtime -mmin -ctime -cmin -atime -amin -maxdepth -mindepth -printf
""")

SED = SafeUse(
    valued="-e --expression",
    flags="-n -E -r -s -u -z --quiet --silent --regexp-extended --separate --null-data --posix --sandbox",
    forbidden="-i -I --in-place",
)
AWKS = _set("awk gawk mawk nawk")
AWK = SafeUse(valued="-F -v", flags="--posix --csv")

JSON_TOOL = SafeUse(valued="--indent", flags="--sort-keys --compact --json-lines --no-ensure-ascii", operands=1)

NETA_COMMANDS = _set("""
    progress blocked discover verdict room room-post status workers sessions inspect wait diff report models
    --version --backends --help
""")

NETA_FORBIDDEN = {"sessions": "--prune", "report": "-o --output"}

_FREE = SafeUse()
_NO_OUTPUT_FILE = SafeUse(valued="-S -G -L -n --grep --author", attached="-U -M -C", forbidden="--output --ext-diff")
_REF_FILTERS = "-l --list --contains --no-contains --merged --no-merged --points-at"
_REF_LAYOUT = "--color --no-color --column --no-column -i --ignore-case"
_CONFIG_PLACES = "--local --global --system --worktree --show-origin --show-scope --name-only --includes -z --null"

GIT = SafeUse(
    valued="-C -c --git-dir --work-tree",
    flags="-P --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects --version",
)
GIT_HARMLESS_CONFIG = (
    r"(?i)(?:color\.[\w.]+|advice\.\w+|core\.(?:quotepath|abbrev)|log\.(?:date|decorate|follow)|grep\.\w+"
    r"|diff\.(?:renames|renamelimit|algorithm|noprefix|context)|status\.\w+)(?:=.*)?|(?:core\.pager|pager\.\w+)=(?:cat|false|)"
)
GIT_PRINTS_NAMES = _set("rev-list merge-base ls-files describe branch tag symbolic-ref")

# Programs judged by their subcommand. The longest run of leading words that is listed decides.
SUBCOMMANDS: dict[str, dict[str, SafeUse]] = {
    "git": {
        **dict.fromkeys(
            _set("""
                status rev-parse merge-base ls-files ls-tree cat-file describe name-rev show-ref show-branch
                for-each-ref check-ignore check-attr check-mailmap check-ref-format count-objects cherry var version
                verify-commit verify-tag patch-id
            """),
            _FREE,
        ),
        **dict.fromkeys(
            _set("""
                log show diff diff-tree diff-index diff-files whatchanged shortlog rev-list range-diff blame annotate
            """),
            _NO_OUTPUT_FILE,
        ),
        **dict.fromkeys(("stash list", "stash show", "reflog show", "reflog HEAD"), _NO_OUTPUT_FILE),
        **dict.fromkeys(("worktree list", "remote show", "remote get-url", "remote -v show", "notes list"), _FREE),
        **dict.fromkeys(("notes show", "submodule status", "sparse-checkout list", "bisect log"), _FREE),
        **dict.fromkeys(("config get", "config list", "lfs ls-files", "lfs status"), _FREE),
        "reflog": _NO_OUTPUT_FILE._replace(operands=0),
        "remote": SafeUse(flags="-v --verbose", operands=0),
        "submodule": SafeUse(flags="", operands=0),
        "grep": SafeUse(valued=_GREP_VALUES, forbidden="-O --open-files-in-pager"),
        "branch": SafeUse(
            valued="--sort --format",
            flags=f"-a -r -v --all --remotes --verbose --show-current --abbrev --no-abbrev {_REF_LAYOUT}",
            operands=0,
            lifts_limit=_REF_FILTERS,
        ),
        "tag": SafeUse(
            valued="--sort --format", attached="-n", flags=_REF_LAYOUT, operands=0, lifts_limit=_REF_FILTERS
        ),
        "config": SafeUse(
            valued="-f --file --type --default --blob",
            flags=f"-l --list --bool --int --path {_CONFIG_PLACES}",
            operands=1,
            lifts_limit="--get --get-all --get-regexp --get-urlmatch",
        ),
        "symbolic-ref": SafeUse(flags="-q --quiet --short", operands=1),
        "ls-remote": SafeUse(flags="-h -t -q --heads --tags --refs --symref --get-url --exit-code --sort"),
        "hash-object": SafeUse(valued="-t", flags="--stdin --no-filters"),
        "fsck": SafeUse(forbidden="--lost-found"),
        "apply": SafeUse(attached="-p", flags="-v -R --cached --reverse", needs="--check --stat --numstat --summary"),
        "clean": SafeUse(flags="-d -x -X -f", needs="-n --dry-run"),
        "format-patch": SafeUse(flags="-NUMBER", needs="--stdout"),
    },
    "gh": {
        **dict.fromkeys(
            (
                *(f"pr {verb}" for verb in ("view", "list", "diff", "checks", "status")),
                *(
                    f"{noun} {verb}"
                    for noun in _set("issue run repo release workflow gist")
                    for verb in ("view", "list")
                ),
                *("issue status", "run watch", "label list", "search", "status"),
            ),
            SafeUse(valued="-R -q -t -L -S -s -l", forbidden="--web"),
        ),
        "auth status": SafeUse(flags=""),
        "api": SafeUse(valued="-q --jq -t --template -H --header -X --method", flags="-i --paginate --slurp --include"),
    },
    "npm": dict.fromkeys(
        _set("ls list view info explain why outdated root prefix") | {"config get", "pkg get"},
        SafeUse(valued="--depth --omit -w --workspace", flags="-g -a --global --all --json --long --parseable"),
    ),
    "pip": dict.fromkeys(
        _set("list show freeze check"), SafeUse(valued="--format", flags="-f -v -o -e --files --outdated --editable")
    ),
    "go": {"version": _FREE, "env": SafeUse(forbidden="-w -u --w --u")},
    "docker": dict.fromkeys(_set("ps images logs inspect version info"), _FREE),
}
SAME_AS = {"pip3": "pip", "gsed": "sed", "gfind": "find", "ggrep": "grep", "readarray": "mapfile"}

# Spellings of a request for the version, other than --version.
VERSION_REQUESTS = _set(
    "node:-v npm:-v pnpm:-v yarn:-v ruby:-v php:-v perl:-v python:-V python3:-V java:-version tmux:-V"
)
