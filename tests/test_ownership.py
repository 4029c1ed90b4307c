import shutil

from hypothesis import given
from hypothesis import strategies as st

from nodulelab.storage.ownership import SharedFolder

NAMES = st.sampled_from(["roc.svg", "notes.txt", "a/model.json", "a/README.md", "b/model.json", "a copy/model.json"])


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@given(st.lists(st.tuples(st.sets(NAMES), st.sets(NAMES)), min_size=1, max_size=4))
def test_the_folder_holds_what_was_last_published_and_all_that_the_user_left(tmp_path_factory, rounds):
    root = tmp_path_factory.mktemp("study")
    shared = SharedFolder(root / "models")
    for number, (by_user, published) in enumerate(rounds):
        write(shared.folder, {name: f"user {number} {name}" for name in by_user})
        users = sorted(text for text in contents(shared.folder).values() if text.startswith("user"))
        ours = dict.fromkeys(published, f"ours {number}")
        shared.publish(write(root / f"staged{number}", ours))
        found = contents(shared.folder)
        assert {name: text for name, text in found.items() if text.startswith("ours")} == ours
        assert sorted(text for text in found.values() if text.startswith("user")) == users
    shared.withdraw()
    assert sorted(contents(shared.folder).values()) == users


def test_a_kept_copy_stays_whole_and_an_edited_file_is_renamed(tmp_path):
    shared = SharedFolder(tmp_path / "models")
    shared.publish(write(tmp_path / "1", {"a/model.json": "first", "a/README.md": "card"}))
    shutil.copytree(shared.folder / "a", shared.folder / "b")
    write(shared.folder, {"a/README.md": "edited"})
    kept = shared.publish(write(tmp_path / "2", {"a/model.json": "second", "a/README.md": "card", "b/model.json": "b"}))
    assert sorted(path.name for path in kept) == ["README.kept.md", "b.kept"]
    assert contents(shared.folder / "b.kept") == {"model.json": "first", "README.md": "card"}
    assert not shared.lacks_a_file()
    (shared.folder / "b/model.json").unlink()
    assert shared.lacks_a_file()
