"""Link the copies that `prepare` made, so that DVC stores them."""

import shutil

from liftgate.project.copies import link
from liftgate.project.folder import Project
from liftgate.project.snapshot import MANIFEST, Snapshot, copies_folder


def snapshot(project: Project) -> None:
    """The manifest comes last, once all are there."""
    copies = Snapshot.open(copies_folder(project))
    shutil.rmtree(project.snapshot, ignore_errors=True)
    for part in filter(None, (copies, copies.source)):
        for name in part.files:
            link(part.file(name), project.snapshot / part.part / name)
    shutil.copyfile(copies.folder / MANIFEST, project.snapshot / MANIFEST)
