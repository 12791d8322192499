"""A Kubernetes Job for each link, through kubectl. The stream is that of `kubectl exec`."""

import json
import re
import shlex
import shutil
from collections.abc import Iterable

import anyio

from neta.acp.peer import Json
from neta.base.errors import Refused
from neta.base.text import one_line
from neta.places.engines import job
from neta.places.engines.engine import FAR, Engine, Label
from neta.places.engines.images import LINK, OWNER, building
from neta.places.far.pod import HELD
from neta.settings.model import KubernetesSettings

FIRST_PAUSE, LONGEST_PAUSE = 0.2, 3.0


class Kubernetes(Engine):
    start_seconds = 900  # a node may have to be added, and the image pulled
    keeps_files = False
    has_image = True
    _delay = ""  # what a pod was last seen to wait for

    @property
    def _cluster(self) -> KubernetesSettings:
        assert self.settings.kubernetes
        return self.settings.kubernetes

    @property
    def _kubectl(self) -> list[str]:
        chosen = {"context": self._cluster.context, "namespace": self._cluster.namespace}
        return ["kubectl", *(f"--{option}={value}" for option, value in chosen.items() if value)]

    async def open(self, label: Label) -> list[str]:
        manifest = job.manifest(label, self.settings, self._cluster, self.settings.start_seconds or self.start_seconds)
        await self._call("create", "--filename=-", stdin=json.dumps(manifest).encode())
        pause = FIRST_PAUSE
        while not (pod := await self._running_pod(label)):
            await anyio.sleep(pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)
        self._delay = ""
        far_side = [self.settings.program or "neta", FAR, HELD]
        return [*self._kubectl, "exec", "--stdin", f"--container={job.CONTAINER}", pod, "--", *far_side]

    async def _running_pod(self, label: Label) -> str | None:
        found = {item["kind"]: item for item in await self._items("jobs,pods", f"--selector={LINK}={label}")}
        if pod := found.get("Pod"):
            if job.is_running(pod):
                return str(pod["metadata"]["name"])
            fault, self._delay = job.pod_fault(pod), job.delay(pod)
        elif "Job" in found:
            fault = job.job_fault(found["Job"]) or await self._refusal(label)
        else:
            fault = "its Job was deleted"
        if fault:
            said = one_line(fault, 800).rstrip(".")
            raise Refused(f"A pod cannot start on the place {self.name}: {said}. {self.cure(fault)}")
        return None

    async def _refusal(self, label: Label) -> str:
        """That a quota or a policy forbids the pod stands only in an event."""
        try:
            events = await self._items("events", f"--field-selector=involvedObject.name={label},reason=FailedCreate")
        except Refused as refusal:  # the pod may come all the same
            self._delay = f"no pod was made, and the reason could not be read ({refusal})"
            return ""
        return next((said for event in events if "forbidden" in (said := event.get("message", ""))), "")

    def command(self, argv: list[str]) -> list[str]:
        raise Refused(f"The place {self.name} has a pod only for as long as a worker runs. {self.installing()}")

    async def close(self, label: Label) -> None:
        if shutil.which("kubectl"):
            await self._call("delete", "job", str(label), "--ignore-not-found", "--wait=false")

    async def _names(self, owner: str) -> Iterable[str]:
        return [item["metadata"]["name"] for item in await self._items("jobs", f"--selector={OWNER}={owner}")]

    async def _items(self, kinds: str, selector: str) -> list[Json]:
        said = await self._call("get", kinds, selector, "--output=json")
        try:
            return list(json.loads(said)["items"])
        except (ValueError, KeyError, TypeError) as error:
            raise Refused(f"`kubectl get` printed no list: {one_line(said)}. Check what kubectl is here.") from error

    async def _call(self, *arguments: str, stdin: bytes = b"") -> str:
        return await self._ask(f"kubectl {arguments[0]}", [*self._kubectl, *arguments], stdin)

    def cure(self, said: str) -> str:
        setting = f"places.{self.name}.kubernetes"
        if not shutil.which("kubectl"):
            return "Install kubectl."
        if not said.strip() and self._delay:
            waited = one_line(self._delay, 600).rstrip(".")
            return f"It was waiting: {waited}. Ask for less in {setting}.resources, or raise startSeconds."
        secret = shlex.join([*self._kubectl, "create", "secret", "generic", self._cluster.secret or "NAME"])
        cures = {
            r"quota|LimitRange|(minimum|maximum) \S+ usage": f"Fit {setting}.resources and `workers` to its limits.",
            r"ImagePull|ErrImage|InvalidImageName": f"Correct {setting}.image, or let the cluster pull from there.",
            r"secret .* not found": f"Correct {setting}.secret, or make it: `{secret} --from-env-file=FILE`.",
            r"runAsNonRoot": "The image needs a USER that is a number, and not 0.",
            r"StartError|executable file not found|it exited with code": self.installing(),
            r"namespaces? .* not found": f"Correct {setting}.namespace, or make that namespace.",
            r"context .*(does not exist|not found)": f"Correct {setting}.context.",
            r"cannot \w+ resource": "You need the rights to create, get, list and delete jobs, to get and list pods, "
            "to list events, and to create pods/exec.",
        }
        otherwise = f"Check that `{shlex.join([*self._kubectl, 'get', 'jobs'])}` works, and see {setting}."
        return next((cure for pattern, cure in cures.items() if re.search(pattern, said)), otherwise)

    def installing(self) -> str:
        return f"{building('docker', self._cluster.image)} Then push it."

    def by_hand(self, command: str) -> str:
        return f"No login outlasts a pod. Put the agent's key in the Secret that places.{self.name}.kubernetes names."
