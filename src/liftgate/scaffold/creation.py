"""`liftgate init`: a project folder that is ready to run."""

import logging
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from liftgate.core.errors import SettingsError
from liftgate.core.storage import hash_file, replacing, write_text
from liftgate.project.config import Config
from liftgate.project.dvc import suit_large_data
from liftgate.project.upgrade import TEMPLATES
from liftgate.registry.bookmark import Bookmark
from liftgate.scaffold.catalogue import catalogue_of
from liftgate.scaffold.params import params_text
from liftgate.scaffold.review import review
from liftgate.sources import data_files, open_table
from liftgate.sources.addresses import is_address
from liftgate.sources.places import Query, Source, fetched, located, shown

_RAW = Path("data/raw")
_TAKEN = (
    *("params.yaml", "dvc.yaml", "dvc.lock", "settings.lock.json", "registry.lock.json"),
    *("data/snapshot", "data/cells", "models/trained", "models/candidate"),
    *("reports/plots", "reports/report.html", "reports/comparison.csv"),
    *(f"reports/{name}.json" for name in ("decision", "health", "metrics", "validation")),
)


def create_project(
    folder: Path, source: Source, data: dict[str, Any], method: str, attributes: Sequence[str] = ()
) -> list[str]:
    """Returns advice on settings that may be lacking.

    The settings and the data are checked first, and no file is overwritten. Local files are
    copied into the project; an address or a query is read again by every run. `attributes` are
    the columns from which `data.offers` is written.
    """
    copies: dict[Path, Path] = {}
    if isinstance(source, Query):
        place = {"query": source.sql}
    elif is_address(source):
        place = {"path": str(located(str(source), None, folder, "data"))}
    else:
        source = Path(source).expanduser()
        copies = {folder / _RAW / name: file for name, file in data_files(source).items()}
        place = {"path": (_RAW if source.is_dir() else _RAW / source.name).as_posix()}
    with fetched(source) as path:
        config, advice = review(
            path, shown(source), place | data, method, _obstacles(folder, copies)
        )
        if attributes:
            table = open_table(path, config.data, config.data.roles.values())
            offers = {"offers": catalogue_of(table, config.data, attributes)}
            config = Config.parse({"data": place | data | offers, "train": {"method": method}})
    for copy, file in copies.items():
        if not copy.exists():
            with replacing(copy) as draft:
                shutil.copyfile(file, draft)
    _start_versioning(folder, _write_files(folder, params_text(config)))
    return advice


def _obstacles(folder: Path, copies: dict[Path, Path]) -> list[SettingsError]:
    taken = [folder / name for name in _TAKEN if (folder / name).exists()]
    taken += [folder] if folder.is_file() else []
    taken += [
        copy
        for copy, file in copies.items()
        if copy.exists() and hash_file(copy) != hash_file(file)
    ]
    obstacles = [
        SettingsError(f"{path} already exists, and init never overwrites. Choose another folder.")
        for path in taken[:1]
    ]
    if shutil.which("git") is None:
        obstacles.append(SettingsError("A project needs git, which is not on PATH. Install git."))
    return obstacles


def _write_files(folder: Path, params: str) -> list[str]:
    contents = {
        "params.yaml": params,
        "dvc.yaml": (TEMPLATES / "dvc.yaml").read_text(encoding="utf-8"),
        "prefect.yaml": (TEMPLATES / "prefect.yaml").read_text(encoding="utf-8"),
    }
    written = [name for name in contents if not (folder / name).exists()]
    for name in written:
        write_text(folder / name, contents[name])
    with (folder / ".gitignore").open("a", encoding="utf-8") as ignored:
        ignored.write("\n" * bool(ignored.tell()))
        ignored.write((TEMPLATES / "gitignore").read_text(encoding="utf-8"))
    Bookmark.new().save(folder / "registry.lock.json")
    return [*written, ".gitignore", "registry.lock.json"]


def _start_versioning(folder: Path, written: list[str]) -> None:
    from dvc.repo import Repo

    # DVC would advise the commit that is made below.
    logging.getLogger("dvc").setLevel(logging.WARNING)

    def git(*arguments: str) -> bool:
        command = ["git", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    is_root = (folder / ".git").exists()
    # A repository that ignores this folder would keep nothing of the project.
    is_subfolder = (
        not is_root and git("rev-parse", "--show-toplevel") and not git("check-ignore", "dvc.yaml")
    )
    is_new = not (is_root or is_subfolder)
    if is_new and not git("init"):
        raise SettingsError(f"`git init` failed in {folder}. Run it there to see why.")
    has_dvc = (folder / ".dvc").is_dir()
    repository = Repo(str(folder)) if has_dvc else Repo.init(str(folder), subdir=is_subfolder)
    with repository, repository.config.edit() as settings:
        settings["core"].update(analytics=False, check_update=False)
    if not has_dvc:
        suit_large_data(folder)
    # DVC's diffs and experiments need a first commit. A user's own history is left alone.
    if is_new:
        known = git("config", "user.name") and git("config", "user.email")
        author = (
            () if known else ("-c", "user.name=liftgate", "-c", "user.email=liftgate@localhost")
        )
        git("add", ".dvc", ".dvcignore", *written)
        git(*author, "commit", "--message", "Start the project")
