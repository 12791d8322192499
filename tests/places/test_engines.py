"""What is particular to podman, Slurm and Kubernetes, on the real programs."""

import json
import subprocess

import anyio
import pytest

from fixtures.far.apart import write_script
from fixtures.rig import until
from neta.base.errors import Refused
from neta.places.engines.engine import Label

pytestmark = pytest.mark.slow
LABEL = Label("0123abcd", "0123456789ab", "rw1000")


def on(kind):
    return pytest.mark.parametrize("kind", [kind])


def refusal_of(call, *arguments):
    with pytest.raises(Refused) as refused:
        anyio.run(call, *arguments)
    return str(refused.value)


def output_of(argv):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout


@on("container")
def test_a_volume_outlasts_its_containers_and_is_one_places_only(engine, place):
    output_of(engine().command(["sh", "-c", 'mkdir "$NETA_DIR" && echo kept > "$NETA_DIR/file"']))
    assert output_of(engine().command(["sh", "-c", 'cat "$NETA_DIR/file"'])) == "kept\n"
    other = type(engine())("büro", engine().settings)
    assert output_of(other.command(["ls", "/neta"])) == ""
    assert not place.names()


@on("container")
def test_podman_under_dockers_name_still_passes_on_no_proxy(world, engine, place, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://user:password@127.0.0.1:1")
    docker = write_script(world.root / "bin/docker", f'exec {place.server.command} "$@"')
    place.set(engine=str(docker), program="/usr/bin/env")
    argv = anyio.run(engine().open, LABEL)[:-1]
    assert "NETA_DIR=" in (env := output_of(argv)) and "password" not in env
    assert "password" in output_of([word for word in argv if word != "--http-proxy=false"])


@on("container")
def test_docker_gets_no_option_that_only_podman_knows(world, engine, place):
    place.set(engine=str(write_script(world.root / "bin/docker", "echo Docker version 28.0.0")))
    argv = anyio.run(engine().open, LABEL)
    assert str(LABEL) in argv and not [word for word in argv if word.startswith(("--http-proxy", "--timeout"))]


@on("container")
def test_an_absent_engine_is_named(engine, place):
    place.set(engine="/no/podman")
    assert "Install podman or docker, or correct places.far.engine" in refusal_of(engine().open, LABEL)
    anyio.run(engine().close, LABEL)


@on("slurm")
@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"deadlineSeconds": 600}, "12:00"),
        ({}, "2:00:00"),  # the partition's
        ({"slurm": ["-t", "7"]}, "7:00"),
        ({"slurm": ["--partition=closed"]}, "1-00:02:00"),
        ({"slurm": ["-pclosed", "--job-name=mine"], "deadlineSeconds": 9000}, "2:32:00"),
    ],
)
def test_a_job_has_a_time_limit_that_lets_it_start_and_close_cancels_it(world, engine, place, settings, limit):
    place.set(**settings, program=str(write_script(world.root / "bin/stay", "exec sleep 600")))
    with subprocess.Popen(anyio.run(engine().open, LABEL), stdin=subprocess.PIPE) as client:
        listed = until(lambda: place.server.run("squeue", "-h", "-o", "%j %l"), "the job")
        anyio.run(engine().close, LABEL)
        client.wait(60)
    assert listed == f"{LABEL} {limit}\n"
    until(place.is_empty, "the job's end")


@on("slurm")
def test_a_job_gets_a_logins_variables_and_no_banner_even_from_inside_another_job(engine, place, monkeypatch):
    for name, value in {
        "SLURM_JOB_ID": "999999",
        "SLURM_NTASKS": "2",
        "SLURM_JWT": "private",
        "MINE": "private",
    }.items():
        monkeypatch.setenv(name, value)
    place.set(slurm=["--export=ALL"])
    lines = output_of(engine().command(["env"])).splitlines()
    assert lines.count(f"HOME={place.server.home}") == 1
    assert not [line for line in lines if "private" in line or "Welcome" in line]


@on("kubernetes")
@pytest.mark.parametrize(
    ("wrong", "cause", "cure"),
    [
        ({"image": "absent"}, "ErrImagePull", "Correct places.far.kubernetes.image"),
        ({"secret": "keys"}, 'secret "keys" not found', "create secret generic keys"),
        ({"namespace": "absent"}, '"absent" not found', "Correct places.far.kubernetes.namespace"),
        ({"context": "absent"}, "absent", "Correct places.far.kubernetes.context"),
        ({"resources": {"requests": {"cpu": "lots"}}}, "quantities must match", "see places.far.kubernetes"),
    ],
)
def test_a_pod_that_cannot_start_is_named_with_its_cure(engine, place, wrong, cause, cure):
    place.set(kubernetes=place.settings["kubernetes"] | wrong)
    said = refusal_of(engine().open, LABEL)
    assert cause in said and cure in said


@on("kubernetes")
def test_a_full_quota_is_named_and_close_removes_the_job(engine, place):
    cluster, namespace = place.server, place.settings["kubernetes"]["namespace"]
    cluster.run("create", "quota", "none", "--hard=pods=0", "-n", namespace)
    said = refusal_of(engine().open, LABEL)
    assert "quota: none" in said and "Fit places.far.kubernetes.resources" in said
    assert place.names() == [str(LABEL)]
    for _ in range(2):
        anyio.run(engine().close, LABEL)
    assert not cluster.items("jobs", namespace)


@on("kubernetes")
def test_the_cluster_admits_the_pod_as_restricted_and_ends_it_at_the_deadline(world, engine, place):
    cluster, namespace = place.server, place.settings["kubernetes"]["namespace"]
    place.plant("unrestricted", "other")
    place.set(
        kubernetes=place.settings["kubernetes"] | {"resources": {"requests": {"cpu": "2"}}},
        program=str(write_script(world.scripts / "stay", "trap exit TERM; sleep 600 & wait")),
    )
    anyio.run(engine().open, LABEL)
    until(lambda: "violates PodSecurity" in json.dumps(cluster.items("events", namespace)), "the other's refusal")
    [pod] = cluster.items("pods", namespace)
    [container] = pod["spec"]["containers"]
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["neta"], "it has no service account's token"
    assert container["resources"] == {"requests": {"cpu": "2"}}
    spec = json.loads(cluster.run("get", "job", str(LABEL), "-n", namespace, "-o", "json"))["spec"]
    assert spec["backoffLimit"] == 0 and 86400 < spec["activeDeadlineSeconds"] < 88000
    assert spec["ttlSecondsAfterFinished"] == 60

    sooner = {"spec": {"activeDeadlineSeconds": 1, "ttlSecondsAfterFinished": 0}}
    cluster.run("patch", "job", str(LABEL), "-n", namespace, "-p", json.dumps(sooner))
    until(lambda: str(LABEL) not in place.records() and not place.processes(), "the Job removing itself", 90)


@on("kubernetes")
def test_an_image_without_neta_is_named(engine, place):
    place.set(program="/opt/neta")
    assert "`docker build -f Containerfile -t localhost/worker:test .`" in refusal_of(engine().open, LABEL)


@on("kubernetes")
def test_a_pod_has_its_secret_and_ends_gently_when_it_is_evicted(world, place):
    cluster, namespace = place.server, place.settings["kubernetes"]["namespace"]
    cluster.run("create", "secret", "generic", "keys", "--from-literal=KEY=dummy", "-n", namespace)
    place.set(kubernetes=place.settings["kubernetes"] | {"secret": "keys"})
    world.script("ro1", ["sh", "echo $KEY"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"place": "far"})
    world.saw("at:never", seconds=80)
    assert world.saw("sh")["out"] == "dummy\n"
    cluster.run("delete", "pods", "--all", "-n", namespace)
    assert "ended there by SIGTERM" in leader.wait("ro1").text
    until(place.is_empty, "nothing left there")


def test_a_pods_main_process_ends_if_no_link_comes_and_takes_only_one(world):
    done = world.run("neta", "far", "--hold", "1", env={"HOME": str(world.root / "new")})
    assert done.returncode == 1 and "No hub reached this pod within 1 s" in done.stderr

    neta = world.which("neta")
    with subprocess.Popen([neta, "far", "--hold", "200"], env=world.env) as main:
        with subprocess.Popen([neta, "far", "--held"], env=world.env, stdin=subprocess.PIPE) as link:
            until(lambda: world.run("cat", f"{world.home}/.neta/pod-link").stdout == str(link.pid), "the link")
            assert "has had its link" in world.run("neta", "far", "--held").stderr and main.poll() is None
            link.kill()
        assert main.wait(60) == 0
