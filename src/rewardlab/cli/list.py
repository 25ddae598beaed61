"""`rewardlab list`"""

import json
from typing import Annotated

import typer


def list_names(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the bundled studies and the built-in tasks."""
    from rewardlab.study.file import bundled_studies, read_study
    from rewardlab.tasks.loading import task_names

    studies = {name: read_study(path).file.description for name, path in bundled_studies().items()}
    if as_json:
        print(json.dumps({"studies": studies, "tasks": task_names()}))
        return
    print("Studies", *(f"{name}: {about}" for name, about in studies.items()), sep="\n  ")
    print("Tasks", *task_names(), sep="\n  ")
