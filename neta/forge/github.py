"""What is asked of one repository on GitHub. Nothing here merges, closes or comments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from neta.base.text import clip, one_line
from neta.forge.gh import ForgeAway, ForgeRefused, Gh
from neta.team.pull import ForgeCheck, ForgeComment, Sighting

LOG_SHOWN = 12_000
THREAD_PAGES = 10
_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { id isResolved path line
      comments(last: 50) { nodes { id state body diffHunk isMinimized authorAssociation author { login } } } }
  } } }
}"""
_PASSED = ("SUCCESS", "NEUTRAL", "SKIPPED")
_FAILED = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE")
_HALTED = ("CANCELLED", "ACTION_REQUIRED", "STALE")


class Listed(NamedTuple):
    """A pull request, as it is found by its branch."""

    number: int
    url: str
    state: str
    base: str
    head: str
    body: str


class Issue(NamedTuple):
    number: int
    title: str
    author: str
    body: str
    comments: list[ForgeComment]


@dataclass
class GitHub:
    gh: Gh
    host: str
    name: str  # OWNER/NAME
    default_branch: str
    may_push: bool
    parent: str | None  # of a fork

    @classmethod
    def find(cls, gh: Gh) -> "GitHub":
        """The repository that `gh pr create` would choose here. `gh repo view` alone would pass over GH_REPO."""
        named = [gh.env["GH_REPO"]] if gh.env.get("GH_REPO") else []
        found = gh.json("repo", "view", *named, "--json", "nameWithOwner,url,defaultBranchRef,viewerPermission,parent")
        parent, host = found.get("parent"), urlsplit(found["url"]).netloc
        gh.text("auth", "token", "--hostname", host)  # with GH_HOST set, gh goes ahead without a login
        return cls(
            gh,
            host,
            found["nameWithOwner"],
            (found.get("defaultBranchRef") or {}).get("name", ""),
            found.get("viewerPermission") not in ("READ", "TRIAGE"),  # an app's token has none
            parent and f"{parent['owner']['login']}/{parent['name']}",
        )

    @property
    def _here(self) -> tuple[str, str]:
        return "--repo", f"{self.host}/{self.name}"

    def _api(self, path: str, *options: str, stdin: str = "") -> Any:
        return self.gh.json("api", path, "--hostname", self.host, *options, stdin=stdin)

    def pulls_of(self, branch: str, fork_owner: str | None) -> list[Listed]:
        """Anyone's fork may have a branch of the same name."""
        fields = "number,url,state,body,baseRefName,headRefName,headRefOid,headRepositoryOwner,isCrossRepository"
        rows = self.gh.json("pr", "list", *self._here, f"--head={branch}", "--state=all", "--json", fields)
        return [
            Listed(row["number"], row["url"], row["state"].lower(), row["baseRefName"], row["headRefOid"], row["body"])
            for row in rows
            if row["headRefName"] == branch
            and (row["headRepositoryOwner"]["login"].lower() if row["isCrossRepository"] else None) == fork_owner
        ]

    def create(self, head: str, base: str, title: str, body: str, draft: bool) -> tuple[int, str]:
        options = [f"--head={head}", f"--base={base}", f"--title={title}", *(["--draft"] if draft else [])]
        output = self.gh.text("pr", "create", *self._here, *options, "--body-file", "-", stdin=body)
        if not (found := re.search(r"https?://\S+/pull/(\d+)", output)):
            raise ForgeAway(f"`gh pr create` named no pull request, but said: {one_line(output)}. Try again.")
        return int(found[1]), found[0]

    def update(self, number: int, body: str, base: str | None) -> None:
        fields = ["--field=body=@-", *([f"--raw-field=base={base}"] if base else [])]
        self._api(f"repos/{self.name}/pulls/{number}", "--method=PATCH", *fields, stdin=body)

    def look(self, number: int) -> Sighting:
        fields = "state,headRefOid,baseRefName,mergeable,statusCheckRollup,reviews,comments"
        found = self.gh.json("pr", "view", str(number), *self._here, "--json", fields)
        reviews = [row for row in found["reviews"] or [] if row["state"] in ("CHANGES_REQUESTED", "COMMENTED")]
        comments = [*_comments([*reviews, *(found["comments"] or [])]), *self._in_threads(number)]
        return Sighting(
            found["state"].lower(),
            found["headRefOid"],
            found["baseRefName"],
            {"CONFLICTING": True, "MERGEABLE": False}.get(found["mergeable"]),
            _checks(found["statusCheckRollup"] or []),
            tuple(comments),
        )

    def _in_threads(self, number: int) -> Iterator[ForgeComment]:
        """Only this query tells which are resolved."""
        owner, name = self.name.split("/")
        variables = {"query": _THREADS, "owner": owner, "name": name}
        for _ in range(THREAD_PAGES):
            fields = [f"--raw-field={key}={value}" for key, value in variables.items()]
            answer = self._api("graphql", *fields, f"--field=number={number}")
            threads = answer["data"]["repository"]["pullRequest"]["reviewThreads"]
            for thread in threads["nodes"]:
                place = ":".join(str(thread[part]) for part in ("path", "line") if thread.get(part))
                yield from [] if thread.get("isResolved") else _comments(thread["comments"]["nodes"], place)
            if not threads.get("pageInfo", {}).get("hasNextPage"):
                return
            variables["after"] = threads["pageInfo"]["endCursor"]

    def writers_among(self, comments: Sequence[ForgeComment]) -> set[str]:
        """Their authors who have write access. Never remembered, since access can be taken away."""
        badges = {comment.author: comment.association for comment in comments if comment.author}
        return {login for login, badge in badges.items() if self._may_write(login, badge)}

    def _may_write(self, login: str, badge: str) -> bool:
        """GitHub tells only those who can push. For the others, the comment's own badge has to do."""
        try:
            answer = self._api(f"repos/{self.name}/collaborators/{quote(login, safe='')}/permission")
        except ForgeRefused as refusal:
            if "HTTP 404" in str(refusal):
                return False
            if self.may_push:
                raise ForgeRefused(f"GitHub does not say whether {one_line(login)} may write. {refusal}") from refusal
            return badge in ("OWNER", "COLLABORATOR")
        return answer.get("permission") in ("admin", "maintain", "write")

    def log_of(self, check: ForgeCheck) -> str:
        """The failed steps of a job of GitHub Actions, or why they cannot be had."""
        if not (job := re.search(r"/actions/runs/\d+/job/(\d+)", check.link)):
            return f"Its log is not on GitHub Actions. Its link: {check.link or 'none'}"
        try:
            log = self.gh.text("run", "view", *self._here, "--job", job[1], "--log-failed")
        except ForgeRefused as refusal:
            return f"Its log could not be read. {refusal}"
        bare = re.sub(r"(?m)^[^\t\n]*\t[^\t\n]*\t\ufeff?(\d{4}-\S+Z )?", "", log)
        return clip(bare.strip(), LOG_SHOWN) or "Its log is empty."

    def issue(self, number: int) -> Issue:
        found = self.gh.json("issue", "view", str(number), *self._here, "--json", "number,title,body,author,comments")
        comments = _comments(found["comments"] or [])
        writers = self.writers_among(comments)
        heard = [comment for comment in comments if comment.author in writers]
        return Issue(number, found["title"], _login(found), found["body"], heard)


def _login(row: dict[str, Any]) -> str:
    return str((row.get("author") or {}).get("login") or "")


def _comments(rows: list[dict[str, Any]], place: str = "") -> list[ForgeComment]:
    """Less the empty, the hidden, and those of a review that is still being written."""
    return [
        ForgeComment(
            row.get("id") or f"{_login(row)} {place} {one_line(row['body'])}",
            _login(row),
            row.get("authorAssociation", ""),
            row["body"],
            place,
            row.get("diffHunk", ""),
        )
        for row in rows
        if row["body"].strip() and not row.get("isMinimized") and row.get("state") != "PENDING"
    ]


def _checks(rows: list[dict[str, Any]]) -> tuple[ForgeCheck, ...]:
    """A check that was run again counts as its latest run. One that has not started is later than any."""
    latest: dict[str, ForgeCheck] = {}
    for row in sorted(rows, key=lambda row: started if (started := row.get("startedAt") or "") > "1" else "9"):
        name = " / ".join(filter(None, [row.get("workflowName"), row.get("name") or row.get("context")]))
        word, link = row.get("conclusion") or row.get("state"), row.get("detailsUrl") or row.get("targetUrl") or ""
        latest[name] = ForgeCheck(
            name,
            "passed"
            if word in _PASSED
            else "failed"
            if word in _FAILED
            else "halted"
            if word in _HALTED
            else "pending",
            link,
        )
    return tuple(latest.values())
