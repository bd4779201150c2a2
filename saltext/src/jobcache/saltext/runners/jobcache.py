"""
Ask jobcache whether a job is done, who failed and who is missing.

Each function gives a map with ``retcode``, which is the exit status of the ``jobcache`` command of
the same name and becomes that of ``salt-run``. A question that cannot be answered gives ``error``.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

sys.path.insert(0, _tree := os.path.realpath(__file__).rsplit(os.sep, 4)[0])  # See ../__init__.py.
try:
    from jobcache import Error, _cache, _config, _native
    from jobcache.saltext.host import Host
finally:
    sys.path.remove(_tree)

__opts__: dict[str, Any]
__context__: dict[str, Any]

_Answer = dict[str, Any]
_JID_DIGITS = 20
# Without `user`: Salt has become that user already, and its process must not change its rights.
_CHECKED_OPTIONS = """cluster_id disable_returners engines engines_dirs event_return ext_job_cache
    extension_modules job_cache master_job_cache module_dirs returner_dirs runner_dirs""".split()


def _jid(given: Any) -> Any:
    """YAML makes a number of a jid, and drops the underscore that unique_jid puts in it."""
    if isinstance(given, list):
        return [_jid(each) for each in given]
    if type(given) is not int:
        return given
    digits = str(given)
    if len(digits) > _JID_DIGITS and __opts__.get("unique_jid"):
        return f"{digits[:_JID_DIGITS]}_{digits[_JID_DIGITS:]}"
    return digits


def _ask(name: str, values: tuple[Any, ...], options: dict[str, Any]) -> _Answer:
    question = _native.questions()[name]
    arguments = _cache.named(name, values, {k: v for k, v in options.items() if k[:2] != "__"})
    for parameter in question["parameters"]:
        if parameter["placeholder"] == "JID" and parameter["name"] in arguments:
            arguments[parameter["name"]] = _jid(arguments[parameter["name"]])
    rows: list[Any] = []

    def take(row: Any) -> None:
        if row.get("type") != "progress":
            rows.append(row)

    partial = Host(__opts__).cache().stream(name, take, **arguments)
    # Nothing that a minion names is a key here: Salt acts on "data", "outputter" and "retcode".
    return {
        question["runner_key"]: rows[-1] if question["one_row"] else rows,
        "partial": partial,
        "retcode": _native.library().jobcache_exit_status(),
    }


def _function(name: str, question: dict[str, Any]) -> Callable[..., _Answer]:
    def function(*values: Any, **options: Any) -> _Answer:
        try:
            answer = _ask(name, values, options)
        except Error as error:
            answer = {"error": str(error), "retcode": error.status}
        __context__["retcode"] = answer["retcode"]
        return answer

    parameters = question["parameters"]
    required = [each["placeholder"] for each in parameters if each["use"] == "required"]
    example = " ".join([f"    salt-run jobcache.{question['command']}", *required])
    described = [f"{each['name']}\n    {each['help']}." for each in parameters]
    function.__name__ = function.__qualname__ = question["command"]
    function.__doc__ = "\n\n".join(
        [f"{question['summary']}.", *described, ".. code-block:: bash", example]
    )
    return function


def doctor() -> _Answer:
    """
    Check the whole set-up, with the options as Salt has resolved them, ``sdb://`` values included.

    .. code-block:: bash

        salt-run jobcache.doctor
    """
    config = _config.to_json(__opts__, _CHECKED_OPTIONS).decode()
    try:
        rows = Host(__opts__).cache().ask("doctor", config=config)
        answer = {"findings": list(rows), "retcode": rows.exit_status}
    except Error as error:
        finding = {"check": "config", "status": "problem", "message": str(error)}
        answer = {"findings": [finding], "retcode": 1}
    __context__["retcode"] = answer["retcode"]
    return answer


globals().update(
    (question["command"], _function(name, question))
    for name, question in _native.questions().items()
    if question["runner_key"] and not question["writes"]
)
