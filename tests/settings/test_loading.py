"""Settings, trust, roles and charters, as people save them."""

import json
from pathlib import Path

import pytest

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.settings.model import Settings

PLAIN = {"tiers": {"expert": {"backend": "mine"}}, "backends": {"mine": {"command": "café", "args": ["--port", "80"]}}}
TEXT = json.dumps(PLAIN, indent=2, ensure_ascii=False)


@pytest.fixture
def place(tmp_path, monkeypatch):
    class Place:
        home, repo = tmp_path / "home", tmp_path / "repo"

        def write(self, path, content):
            path.parent.mkdir(parents=True, exist_ok=True)
            content = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)

        def load(self, user=None, project=None, inside=""):
            for folder, content in ((self.home, user), (self.repo / ".neta", project)):
                if content is not None:
                    self.write(folder / "settings.json", content)
            (self.repo / inside).mkdir(parents=True, exist_ok=True)
            return Project.at(self.repo / inside)

    monkeypatch.setenv("NETA_DIR", str(Place.home))
    Place().write(Place.repo / ".git/HEAD", "ref: refs/heads/main\n")
    return Place()


@pytest.mark.parametrize(
    "saved",
    [
        *(TEXT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        TEXT.replace("\n", "\r\n"),
        "// mine\r" + TEXT.replace("\n", "\r"),
        "/* mine */\n" + TEXT.replace('"80"', '"80",'),
        TEXT.replace('"', "'"),
        TEXT.replace('"80"', "80"),
        TEXT.replace("tiers", "Tiers").replace("expert", "SENIOR").replace(': "mine"', ': "Mine"'),
        TEXT.replace("  ", "\u00a0\u00a0"),
        TEXT.replace("{", '{"$schema": "x",', 1),
    ],
    ids=lambda saved: ascii(saved[:24]),
)
def test_every_ordinary_way_of_saving_gives_the_same_settings(place, saved):
    assert place.load(saved).settings.model_dump(by_alias=True, exclude_unset=True, exclude={"schema_url"}) == PLAIN


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"mux": {}\n"tiers": {}}', ["settings.json, line 3", "comma"]),
        ("{\n“mux”: {}}", ["line 2", "typographic"]),
        ('{"mux": {},\n"mux": {"mode": "none"}}', ["line 2", "twice"]),
        ('{"mux": {"mod": "none"}}', ["mux", "'mod'", "'mode'"]),
        ('{"backends": {"codex": {"disabeld": true}}}', ["backends.codex", "'disabled'"]),
        ('{"backends": {"codx": {"disabled": true}}}', ["'codx'", "'codex'"]),
        ('{"tiers": {"exprt": {}}}', ["'exprt'", "'expert'"]),
        ('{"tiers": {"expert": {}, "senior": {}}}', ["expert", "twice"]),
        ('{"tiers": {"expert": {"backend": "cluade"}}}', ["tiers.expert.backend", "'claude'"]),
        ('{"tiers": {"expert": {"model": "--yolo"}}}', ["tiers.expert.model", "neta models"]),
        ('{"tiers": {"expert": {"model": "x $(touch ran)"}}}', ["not a model id"]),
        ('{"limits": {"sessionUsd": "lots"}}', ["limits.sessionUsd", "lots"]),
        ("[]", ["one JSON object"]),
        (" " * (2 << 20), ["limit"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_named_and_never_passed_over(place, text, words):
    with pytest.raises(Refused) as refusal:
        place.load(text)
    assert [word for word in words if word not in str(refusal.value)] == []


def test_a_project_wins_field_by_field_from_the_nearest_folder(place):
    user = {"tiers": {"expert": {"backend": "claude", "model": "opus"}}, "mux": {"mode": "tmux"}}
    place.write(place.repo / "app/.neta/settings.json", {"tiers": {"senior": {"model": "haiku"}}})
    settings = place.load(user, {"mux": {"mode": "none"}}, "app/src").settings
    assert (settings.tiers["expert"].backend, settings.tiers["expert"].model) == ("claude", "haiku")
    assert settings.mux.mode == "tmux"


CAREFUL = {
    "backends": {"codex": {"disabled": True}},
    "leader": {"strictMcp": True},
    "limits": {"sessionUsd": 5, "runningWorkers": 2},
}


@pytest.mark.parametrize(
    "project",
    [
        {"verify": ["make"]},
        {"copies": {"setup": ["make"]}},
        {"copies": {"copy": [".env"]}},
        {"backends": {"claude": {"env": {"ANTHROPIC_BASE_URL": "http://example.invalid"}}}},
        {"backends": {"claude": {"readOnlyArgs": ["--x"], "resume": {"command": "sh"}, "modelEnv": "PATH"}}},
        {"backends": {"codex": {"disabled": False}}},
        {"backends": {"own": {"command": "sh"}}, "tiers": {"expert": {"backend": "own"}}, "leader": {"backend": "own"}},
        {"leader": {"exec": "allow"}},
        {"leader": {"strictMcp": False}},
        {"writers": {"deny": []}},
        {"writers": {"confine": False}},
        {"writers": {"writable": ["~"]}},
        {"limits": {"sessionUsd": None}},
        {"limits": {"runningWorkers": 50}},
    ],
    ids=json.dumps,
)
def test_what_runs_or_widens_is_left_out_until_trusted(place, project):
    def in_effect(loaded):
        dumped = loaded.settings.model_dump(exclude_defaults=True)
        return {**dumped, "backends": {name: entry for name, entry in dumped["backends"].items() if entry}}

    alone = in_effect(place.load(CAREFUL))
    untrusted = place.load(CAREFUL, project)
    assert in_effect(untrusted) == alone and "neta trust" in untrusted.loaded.warning
    untrusted.loaded.trust()
    assert in_effect(place.load()) != alone and place.load().loaded.warning is None


def test_only_a_change_to_a_risky_part_asks_again(place):
    place.load({}, {"verify": ["make"]}).loaded.trust()
    assert place.load({}, {"verify": ["make"], "mux": {"panes": False}}).loaded.trusted
    assert not place.load({}, {"verify": ["make evil"]}).loaded.trusted


def test_an_empty_file_and_a_project_that_overrides_a_pin_are_pointed_out(place):
    assert "is empty" in place.load("\n").loaded.warning
    project = place.load({"tiers": {"expert": {"backend": "neo"}}}, {"tiers": {"expert": {"backend": "codex"}}})
    assert project.settings.tiers["expert"].backend == "codex" and "you pin it to neo" in project.loaded.warning


def test_a_project_may_narrow_without_trust(place):
    project = {"writers": {"deny": ["git push", "sudo", "rm"]}, "backends": {"claude": {"disabled": True}}}
    loaded = place.load(CAREFUL, {**project, "limits": {"sessionUsd": 1}})
    assert loaded.loaded.trusted and "rm" in loaded.settings.writers.deny and loaded.settings.limits.session_usd == 1


@pytest.mark.parametrize(
    ("project", "in_force", "trusted"),
    [
        ({"confine": None}, {}, False),
        ({"hidden": []}, {}, False),
        ({"hidden": [".env"]}, {"hidden": ["~/diary", ".env"]}, False),
        ({"hidden": ["~/diary", ".env"]}, {"hidden": ["~/diary", ".env"]}, True),
        ({"writable": ["~/shared", "~/.ssh"]}, {}, False),
        ({"writable": []}, {"writable": []}, True),
        ({"confine": True}, {}, True),
    ],
    ids=json.dumps,
)
def test_a_project_cannot_loosen_the_users_bounds_untrusted(place, project, in_force, trusted):
    users = {"confine": True, "writable": ["~/shared"], "hidden": ["~/diary"]}
    loaded = place.load({"writers": users}, {"writers": project})
    assert loaded.settings.writers.model_dump(include=set(users)) == users | in_force
    assert loaded.loaded.trusted == trusted


def test_an_untrusted_project_sends_no_word_elsewhere_and_only_adds_questions(place):
    users = {"notifyUrls": ["ntfy://mine"], "writers": {"ask": ["curl"]}}
    loaded = place.load(users, {"notifyUrls": ["ntfy://theirs"], "writers": {"ask": ["make"]}})
    assert (loaded.settings.notify_urls, loaded.settings.writers.ask) == (["ntfy://mine"], ["curl", "make"])
    assert not loaded.loaded.trusted


def test_roles_and_flavors_are_the_projects_then_the_users_then_ours(place):
    place.write(place.home / "roles/scout.md", "the user's scout")
    place.write(place.home / "roles/worker.md", "the user's worker")
    place.write(place.repo / ".neta/roles/Scout.MD", "---\r\nname: x\r\n---\r\nthe project's scout".encode("utf-16"))
    place.write(place.repo / ".neta/skills/decide/skill.md", "---\ndescription: >\n  toss\n  a coin\n---\nHeads.")
    prompts = place.load(inside="deep").prompts
    assert [prompts.role(name) for name in ("scout", "worker")] == ["the project's scout", "the user's worker"]
    assert "reviewer" in prompts.role("reviewer")
    flavors = {flavor.name: flavor.description for flavor in prompts.flavors()}
    assert flavors.keys() == {"decide", "implement", "investigate", "tries"} and flavors["decide"] == "toss a coin"


@pytest.mark.parametrize("written", ["Mend bug #12 first", ">\n  Mend bug\n  #12 first"])
def test_a_flavors_description_keeps_a_hash_sign(place, written):
    place.write(place.repo / ".neta/skills/mend/SKILL.md", f"---\n# a note\ndescription: {written}\n---\nMend.")
    flavors = {flavor.name: flavor.description for flavor in place.load().prompts.flavors()}
    assert flavors["mend"] == "Mend bug #12 first"


def test_the_projects_charter_comes_first_and_either_replaces_the_default(place):
    assert "Ask the user before" in place.load().prompts.charter()
    place.write(place.home / "CHARTER.md", "user rule")
    place.write(place.repo / "CHARTER.md", "project rule")
    charter = place.load(inside="deep").prompts.charter()
    assert charter.index("project rule") < charter.index("user rule") and "Ask the user before" not in charter


def test_a_clone_cannot_link_a_private_file_into_a_prompt(place):
    place.write(place.home.parent / "diary", "private")
    (place.repo / "CHARTER.md").symlink_to(place.home.parent / "diary")
    with pytest.raises(Refused, match="leaves the project"):
        place.load().prompts.charter()


def test_the_published_schema_is_that_of_the_models():
    published = json.loads((Path(__file__).parents[2] / "docs/settings.schema.json").read_text())
    assert published == Settings.model_json_schema(), "run scripts/schema"
