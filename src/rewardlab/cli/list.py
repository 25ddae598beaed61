"""Prints the names that `rewardlab list` shows."""

import json

from rewardlab.cli.options import AsJson


def list_names(as_json: AsJson = False) -> None:
    """Show the bundled studies, the gallery of faulty rewards and the built-in tasks."""
    from rewardlab.study.spec.study_file import bundled_studies, read_study
    from rewardlab.tasks.loading import task_names
    from rewardlab.tasks.table.gallery import GALLERY

    studies = {name: read_study(path).file.description for name, path in bundled_studies().items()}
    if as_json:
        gallery = {name: gallery_task.to_json() for name, gallery_task in GALLERY.items()}
        print(json.dumps({"studies": studies, "gallery": gallery, "tasks": task_names()}))
        return
    print("Studies", *(f"{name}: {about}" for name, about in studies.items()), sep="\n  ")
    print("Gallery, for `rewardlab audit NAME [--mended]` and `rewardlab run NAME`")
    for name, gallery_task in GALLERY.items():
        print(f"  {name}: {gallery_task.story}")
        for label, (reward, gamma) in gallery_task.designs.items():
            print(f"    {label}: {reward}, gamma = {gamma:g}")
    print("Tasks", *(name for name in task_names() if name not in GALLERY), sep="\n  ")
