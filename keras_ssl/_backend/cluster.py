"""This process's place among the machines that `TF_CONFIG` names."""

import json
import os


def is_chief() -> bool:
    return _role()[1]


def has_peers() -> bool:
    return _role()[0] > 1


def _role() -> tuple[int, bool]:
    """The number of processes, and whether this one is the chief."""
    text = os.environ.get("TF_CONFIG", "")
    try:
        config = json.loads(text or "{}")
        cluster = config.get("cluster", {})
        workers = sum(len(cluster.get(job, ())) for job in ("chief", "worker"))
        if workers < 2:
            return 1, True
        kind, index = config["task"]["type"], int(config["task"].get("index", 0))
        cluster[kind][index]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"Cannot read TF_CONFIG={text!r}. Expected JSON such as "
            '{"cluster": {"worker": ["a:1234", "b:1234"]}, "task": {"type": "worker", "index": 0}}'
        ) from error
    return workers, (kind, index) == ("chief" if "chief" in cluster else "worker", 0)
