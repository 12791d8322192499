"""The Kubernetes Job of one link, and what the cluster's records say of it."""

import math

from neta.acp.peer import Json
from neta.places.engines.engine import DEADLINE_MARGIN, FAR, Label
from neta.places.engines.images import LINK, MOUNT, NETA_DIR, OWNER
from neta.places.far.pod import HOLD
from neta.settings.model import KubernetesSettings, PlaceSettings

CONTAINER = "worker"
LEAST_HOLD_SECONDS = 30  # to see the pod running, and to reach it
KEPT_SECONDS = 60  # an ended Job, so that the reason can still be read
_WAITING_IS_USUAL = ("ContainerCreating", "PodInitializing")


def manifest(label: Label, place: PlaceSettings, cluster: KubernetesSettings, start_seconds: float) -> Json:
    """It passes restricted Pod Security."""
    labels = {"app.kubernetes.io/managed-by": "neta", OWNER: label.owner, LINK: str(label)}
    container = {
        "name": CONTAINER,
        "image": cluster.image,
        "command": [place.program or "neta", FAR, HOLD, str(math.ceil(max(place.lease_seconds, LEAST_HOLD_SECONDS)))],
        "env": [{"name": "NETA_DIR", "value": NETA_DIR}],
        "envFrom": [{"secretRef": {"name": cluster.secret}}] if cluster.secret else [],
        "resources": cluster.resources,
        "volumeMounts": [{"name": "neta", "mountPath": MOUNT}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "neta", "emptyDir": {}}],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": str(label), "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": math.ceil(start_seconds) + place.deadline_seconds + DEADLINE_MARGIN,
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def is_running(pod: Json) -> bool:
    return "running" in _state(pod)


def pod_fault(pod: Json) -> str:
    """Why it will not start, if that is known."""
    status, state = pod.get("status", {}), _state(pod)
    if (waiting := state.get("waiting")) and waiting.get("reason") not in _WAITING_IS_USUAL:
        return _reason(waiting)
    if ended := state.get("terminated"):
        return f"it exited with code {ended.get('exitCode')}: {_reason(ended)}"
    return _reason(status) or "it has ended" if status.get("phase") in ("Failed", "Succeeded") else ""


def delay(pod: Json) -> str:
    """What it is waiting for. That may pass, as when the cluster adds a node."""
    unmet = (each for each in pod.get("status", {}).get("conditions", []) if each.get("status") == "False")
    return next((_reason(each) for each in unmet if each.get("type") == "PodScheduled"), "")


def job_fault(job: Json) -> str:
    met = (each for each in job.get("status", {}).get("conditions", []) if each.get("status") == "True")
    return next((_reason(each) or "it has ended" for each in met if each.get("type") in ("Failed", "Complete")), "")


def _state(pod: Json) -> Json:
    """Of our container: the cluster may have added others."""
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((each.get("state", {}) for each in statuses if each.get("name") == CONTAINER), {})


def _reason(record: Json) -> str:
    return ": ".join(filter(None, [record.get("reason"), record.get("message")]))
