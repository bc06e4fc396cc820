"""Which prompts, models and graders made a run's scores, and how they differ from a baseline's."""

import os
from collections.abc import Iterator, Mapping
from socket import gethostname
from typing import Any, NamedTuple

from goldgate.baselines.files import Baseline
from goldgate.errors import InputError
from goldgate.gate.findings import PromptVersion, Provenance
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest


class Declared(NamedTuple):
    """The suite's prompt catalog. It says what should have been used, not what was."""

    audit: dict[str, Any] | None = None
    hashes: dict[str, str] = {}  # noqa: RUF012


def declared_prompts(suite: Suite) -> Declared:
    if not suite.prompts:
        return Declared()
    from goldgate.suite.prompts import PromptCatalog

    try:
        catalog = PromptCatalog.load(suite.folder / suite.prompts)
        return Declared(catalog.audit() | {"declared": True}, catalog.hashes())
    except InputError as error:
        raise suite.place(error, "prompts") from error


def prompts_used(declared: Declared, reported: Mapping[str, str]) -> dict[str, PromptVersion]:
    """The versions that the agent reported win over what the catalog declares."""
    listed = {each["name"]: each["version"] for each in (declared.audit or {}).get("prompts", ())}
    return {
        # A file's hash says nothing of another version that the agent reports.
        name: PromptVersion(
            version, declared.hashes.get(name) if listed.get(name) == version else None
        )
        for name, version in sorted({**listed, **reported}.items())
    }


def changed_prompts(before: Provenance, now: Provenance) -> list[str]:
    """With no prompts known on one side, nothing is known to have changed."""
    if not before.prompts or not now.prompts:
        return []
    return [
        name
        for name in sorted({*before.prompts, *now.prompts})
        if _version(before, name) != _version(now, name)
    ]


def differences(before: Provenance, now: Provenance) -> Iterator[str]:
    """Notes for the report."""
    for name in changed_prompts(before, now):
        change = f"{_version(before, name)} -> {_version(now, name)}"
        yield f"The prompt {name} changed since the baseline: {change}."
    audits = before.prompt_audit_version, now.prompt_audit_version
    if all(audits) and audits[0] != audits[1]:
        yield f"The prompt catalog changed since the baseline: {audits[0]} -> {audits[1]}."
    for name, prompt in now.prompts.items():
        old = before.prompts.get(name)
        if old and old.version == prompt.version and len({old.hash, prompt.hash} - {None}) == 2:
            yield f"The file of the prompt {name} changed, but its version is still {old.version}."
    if before.models and now.models and before.models != now.models:
        yield f"The baseline's models were {', '.join(before.models)}; now {', '.join(now.models)}."
    for name, grader in now.graders.items():
        if before.graders.get(name, grader) != grader:
            yield (
                f"The grader of `{name}` was {before.graders[name]} in the baseline and is now "
                f"{grader}, so scores may differ for that reason alone."
            )
    versions = before.dataset_version, now.dataset_version
    if all(versions) and versions[0] != versions[1]:
        yield f"The golden set was version {versions[0]} in the baseline, and is now {versions[1]}."


def this_machine(cluster: str | None) -> str:
    """A name for where trials run. Their times compare only under the same name."""
    return digest(os.environ.get("GOLDGATE_MACHINE") or [gethostname(), os.cpu_count(), cluster])


def other_suite(baseline: Baseline | None, suite: Suite) -> list[str]:
    """A note, if the baseline is that of another suite in the same folder."""
    if baseline is None or baseline.suite in (None, suite.path.name):
        return []
    return [
        f"Baseline {baseline.version} was recorded for {baseline.suite}, not for "
        f"{suite.path.name}. Unless they are to share it, give each suite its own `baselines`."
    ]


def _version(provenance: Provenance, name: str) -> str:
    return provenance.prompts[name].version if name in provenance.prompts else "absent"
