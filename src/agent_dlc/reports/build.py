"""What Build reports: an agent version."""

from agent_dlc.render.blocks import Heading, Report, Table, Text, clipped
from agent_dlc.store.versions import Build


def build_report(build: Build) -> Report:
    rows: list[list[Text | str]] = [
        [
            name,
            clipped(", ".join([*part.files, *part.settings]), 80),
            Text(", ".join(build.changed.get(name, ())), "unsure"),
        ]
        for name, part in build.parts.items()
    ]
    lineage = [
        f"parent {build.parent}" if build.parent else "the first version",
        build.commit and f"commit {build.commit}",
    ]
    return [
        Heading(f"Agent version {build.version}"),
        Text(", ".join(filter(None, lineage)), "quiet"),
        Table(["part", "made of", "changed"], rows),
    ]
