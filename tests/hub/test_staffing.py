"""Tiers, the spread policy, roles and project settings."""

import json


def three_backends(world):
    built_in = {name: {"disabled": True} for name in ("claude", "codex", "opencode", "neo")}
    world.settings = {
        "mux": {"mode": "none"},
        "backends": {**built_in, **{name: world.backend(name) for name in ("a", "b", "c")}},
    }
    world.save_settings()


def backend_of(world, worker):
    return world.saw("boot", worker)["backend"]


def test_unpinned_tiers_spread_over_the_backends(world, lead):
    three_backends(world)
    leader = lead()
    ids = leader.delegate(*[{"tier": tier} for tier in ("apprentice", "journeyman", "expert")]).ids
    assert {backend_of(world, worker) for worker in ids} == {"a", "b", "c"}


def test_a_reviewer_is_not_the_writers_vendor_and_debaters_differ(world, lead):
    three_backends(world)
    leader = lead()
    leader.wait(*leader.delegate({"writer": True}).ids)
    leader.delegate(*[{"role": "reviewer"}] * 3)
    assert backend_of(world, "rw1") not in {backend_of(world, worker) for worker in ("ro2", "ro3", "ro4")}
    leader.delegate(*[{"role": "debater"}] * 2, team="t", seed="Which?")
    assert len({backend_of(world, worker) for worker in ("ro5", "ro6")}) == 2


def test_a_disabled_backend_is_refused_by_name(world, lead):
    three_backends(world)
    reply = lead().call("neta_delegate", workers=[{"role": "scout", "tier": "expert", "task": "x", "backend": "codex"}])
    assert reply.error and "disabled" in reply.text


def test_project_roles_and_settings_are_found_from_a_subfolder(world, lead):
    three_backends(world)
    world.sh("mkdir -p .neta/roles src/deep && echo 'Speak like a lighthouse keeper.' > .neta/roles/scout.md")
    (world.repo / ".neta/settings.json").write_text(json.dumps({"tiers": {"senior": {"backend": "c"}}}))
    world.repo = world.repo / "src/deep"
    lead().delegate({})
    assert "lighthouse keeper" in world.saw("prompt")["text"] and backend_of(world, "ro1") == "c"
