"""A folder whose steps wait until the run ends, as a study's do."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from qgis_sdm.batch.folder import open_folder
from qgis_sdm.core.errors import Cancelled, SdmError
from qgis_sdm.core.feedback import Feedback


def shown(path):
    files = (file for file in path.rglob("*") if file.is_file() and ".sdm-test" not in file.parts)
    return {file.relative_to(path).as_posix(): file.read_text() for file in files}


def run(path, cancel=False, like=None, **texts):
    """Each text is a step's input, and its file's content. Returns the steps that were not reused."""
    made = []
    with open_folder(path, (), Feedback(), "test", like) as folder:
        for name, text in texts.items():

            def work(own, name=name, text=text):
                made.append(name)
                (own / f"{name}.txt").write_text(text)
                return {"length": len(text)}

            part = folder.within("inner") if name == "c" else folder
            assert part.step(name, folder.key(text), work) == {"length": len(text)}
            assert part.where(f"{name}.txt").read_text() == text
        if cancel:
            raise Cancelled
        folder.finish(folder.key(texts))
    return made


def is_finished(path, **texts):
    with open_folder(path, (), Feedback(), "test") as folder:
        return folder.is_finished(folder.key(texts))


def test_a_cancelled_rerun_changes_nothing_and_its_steps_are_not_done_twice(tmp_path):
    assert run(tmp_path, a="one", b="two", c="three") == ["a", "b", "c"]
    before = shown(tmp_path)
    assert before == {"a.txt": "one", "b.txt": "two", "inner/c.txt": "three"}
    with pytest.raises(Cancelled):
        run(tmp_path, cancel=True, a="one", b="new", c="newer")
    assert shown(tmp_path) == before and is_finished(tmp_path, a="one", b="two", c="three")
    assert run(tmp_path, b="new", c="newer", d="four") == ["d"]
    assert shown(tmp_path) == {"a.txt.outdated": "one", "b.txt": "new", "inner/c.txt": "newer", "d.txt": "four"}
    assert not is_finished(tmp_path, a="one", b="two", c="three")
    assert run(tmp_path, a="one", b="new", c="newer", d="four") == [] and "a.txt.outdated" not in shown(tmp_path)


def test_an_edited_file_is_made_again_and_kept(tmp_path):
    run(tmp_path, a="one", b="two")
    (tmp_path / "a.txt").write_text("mine")
    assert not is_finished(tmp_path, a="one", b="two") and run(tmp_path, a="one", b="two") == ["a"]
    assert shown(tmp_path) == {"a.txt": "one", "a.txt.1.kept": "mine", "b.txt": "two"}


def test_steps_follow_a_moved_folder_or_come_from_another(tmp_path):
    run(tmp_path / "first", a="one", b="two", c="three")
    moved = shutil.copytree(tmp_path / "first", tmp_path / "moved", copy_function=shutil.copy)
    assert is_finished(moved, a="one", b="two", c="three")
    before = {file: file.read_bytes() for file in moved.rglob("*") if file.is_file()}
    assert run(tmp_path / "second", like=moved, a="one", b="new", c="three") == ["b"]
    assert shown(tmp_path / "second") == {"a.txt": "one", "b.txt": "new", "inner/c.txt": "three"}
    assert {file: file.read_bytes() for file in moved.rglob("*") if file.is_file()} == before


def test_a_journal_cannot_name_a_file_outside_its_folder(tmp_path):
    run(out := tmp_path / "out", a="one")
    outside = shutil.copy2(out / "a.txt", tmp_path / "outside.txt")
    with closing(sqlite3.connect(out / ".sdm-test/journal.sqlite")) as journal, journal:
        (version,) = json.loads(journal.execute("SELECT * FROM steps").fetchone()[0])[2].values()
        for name in ("../outside.txt", str(outside)):
            journal.execute("INSERT INTO steps VALUES (?)", [json.dumps([name, "key", {name: version}, {}])])
    run(out, a="one")
    assert outside.read_text() == "one"


@pytest.mark.parametrize("name", ["inner", ".sdm-test", ".sdm-test/waiting", ".sdm-test/waiting/inner"])
@pytest.mark.parametrize("used", [False, True])
def test_nothing_is_written_through_a_link_that_leaves_the_folder(tmp_path, name, used):
    out, outside = tmp_path / "out", tmp_path / "outside"
    if used:
        run(out, c="one")
    (out / name).mkdir(parents=True, exist_ok=True)
    (out / name).rename(outside)
    (out / name).symlink_to(outside)
    if not (out / name).is_symlink():
        pytest.skip("Wine makes no links")
    before = {file: file.read_bytes() for file in outside.iterdir()}
    with pytest.raises(SdmError, match="A link leads from"):
        run(out, c="two")
    assert {file: file.read_bytes() for file in outside.iterdir()} == before


def test_a_link_to_the_folder_or_beside_the_results_is_no_obstacle(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "out")
    (tmp_path / "out/rasters").symlink_to(tmp_path.parent)
    assert run(tmp_path / "link", a="one", c="two") == ["a", "c"]
