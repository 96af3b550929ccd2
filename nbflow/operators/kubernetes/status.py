"""What a pod's status means, in words."""

from nbflow.model.manifests import Manifest

# A first failed pull, ErrImagePull, may be a registry's hiccup; the back-off follows it.
_HOPELESS = (
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "CreateContainerConfigError",
)
_PASSING = ("QPS exceeded", "toomanyrequests", "timed out waiting")


def phase(pod: Manifest) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def has_ended(pod: Manifest) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def states(pod: Manifest) -> dict[str, Manifest]:
    """By container. Each has one key: `waiting`, `running` or `terminated`."""
    status = pod.get("status", {})
    found = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return {each["name"]: each.get("state", {}) for each in found}


def exit_code(pod: Manifest, container: str) -> int | None:
    ended = states(pod).get(container, {}).get("terminated")
    return int(ended["exitCode"]) if ended else None


def why_pending(pod: Manifest) -> str:
    waiting = [state["waiting"] for state in states(pod).values() if state.get("waiting")]
    conditions = pod.get("status", {}).get("conditions", ())
    unmet = [c for c in conditions if (c["type"], c["status"]) == ("PodScheduled", "False")]
    return _words(next(iter([*unmet, *waiting]), {})) or phase(pod)


def why_failed(pod: Manifest, container: str) -> str | None:
    """Completes "The pod ...". None while the container may still succeed, and if it has."""
    found = states(pod)
    for waiting in (state.get("waiting") or {} for state in found.values()):
        words = _words(waiting)
        if waiting.get("reason") in _HOPELESS and not any(sign in words for sign in _PASSING):
            return f"can't start: {words}"
    code, status = exit_code(pod, container), pod.get("status", {})
    if code == 0 or (code is None and phase(pod) != "Failed"):
        return None
    if status.get("reason"):
        return f"failed: {_words(status)}"
    for name in [container] if code else found:
        ended = found[name].get("terminated") or {}
        if ended.get("reason") == "OOMKilled":
            return "ran out of memory (OOMKilled). Raise its memory limit"
        if ended.get("exitCode"):
            last = ended.get("message", "").strip().rpartition("\n")[2]
            whose = "" if name == container else f" in its container {name}"
            return f"exited with status {ended['exitCode']}{whose}{last and ': '}{last}"
    return "failed"


def _words(state: Manifest) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message"))))
