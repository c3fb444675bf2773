"""The overwrite policy, locks, and the removal of stale temporary files."""

import codecs
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.system.files import open_atomic_path, remove_stale_temporary_files
from caffe_intrinsic.system.output_manifest import (
    MANIFEST_NAME,
    OutputManifest,
    lock_directory,
    open_named_output,
)

INPUT_PATH = Path("job/a/wood.png")
OTHER_INPUT_PATH = Path("job/b/wood.png")
OUTPUT_DIRECTORY = Path("job/out")
RESULT_PATH = OUTPUT_DIRECTORY / "result"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (INPUT_PATH, OTHER_INPUT_PATH):
        path.parent.mkdir(parents=True)
        path.write_text(str(path))
    write_result("first")


def write_result(content, source=INPUT_PATH, output_directory=OUTPUT_DIRECTORY, overwrite=False):
    OutputManifest(output_directory, [source], overwrite).write("result", content, source)
    assert (output_directory / "result").read_text() == content


def expect_conflict(reason, **arguments):
    before = RESULT_PATH.read_bytes()
    with pytest.raises(IntrinsicError, match=reason):
        write_result("other", **arguments)
    assert RESULT_PATH.read_bytes() == before


def replace_by_rename(path):
    Path("new").write_text("retouched")
    Path("new").replace(path)


def test_the_same_input_replaces_its_result_however_it_is_named_or_saved():
    Path("soft").symlink_to(INPUT_PATH)
    Path("hard").hardlink_to(INPUT_PATH)
    for source in (INPUT_PATH.absolute(), Path("soft"), Path("hard")):
        write_result("first", INPUT_PATH, overwrite=True)
        write_result(str(source), source)
    write_result("copy", Path(shutil.copyfile(INPUT_PATH, "copy.png")))


def test_an_input_with_other_content_is_another_input_even_at_the_same_size_and_time():
    status = INPUT_PATH.stat()
    INPUT_PATH.write_text(INPUT_PATH.read_text().upper())
    os.utime(INPUT_PATH, ns=(status.st_atime_ns, status.st_mtime_ns))
    expect_conflict("another input")
    replace_by_rename(INPUT_PATH)
    expect_conflict("another input")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(mode):
    RESULT_PATH.chmod(mode)
    write_result("second")
    assert RESULT_PATH.stat().st_mode & 0o777 == mode
    with open_atomic_path(RESULT_PATH) as temporary_path:
        temporary_path.write_text("third")
    assert RESULT_PATH.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("target_exists", [False, True])
def test_the_manifest_is_not_written_through_a_symbolic_link(target_exists):
    target = Path("target").absolute()
    if target_exists:
        target.write_text("private")
    (OUTPUT_DIRECTORY / MANIFEST_NAME).unlink()
    (OUTPUT_DIRECTORY / MANIFEST_NAME).symlink_to(target)
    write_result("second", overwrite=True)
    write_result("third")
    assert target.read_text() == "private" if target_exists else not target.exists()


@contextmanager
def switch_user(user_id):
    codecs.lookup("ascii")  # it loads lazily, from a directory that only root may be able to read
    os.seteuid(user_id)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can switch users")
def test_two_users_share_a_sticky_directory():
    with TemporaryDirectory(dir="/tmp") as name:
        directory = Path(name)
        directory.chmod(0o1777)
        for content in ("first", "second"):
            for user_id in (60001, 60002):
                with switch_user(user_id):
                    OutputManifest(directory).write(str(user_id), content)
        assert [path.read_text() for path in directory.glob("6*")] == ["second"] * 2
        with switch_user(60002), pytest.raises(IntrinsicError, match="belongs to another user"):
            OutputManifest(directory, overwrite=True).write("60001", "third")


def test_the_results_the_input_or_both_may_move():
    shutil.copytree("job", "copy", copy_function=shutil.copyfile)
    write_result("both", Path("copy/a/wood.png"), Path("copy/out"))
    write_result("results", INPUT_PATH, OUTPUT_DIRECTORY.rename("moved"))
    write_result("input", INPUT_PATH.rename("renamed.png"), Path("moved"))


def test_another_input_needs_overwrite():
    expect_conflict("another input", source=OTHER_INPUT_PATH)
    write_result("second", OTHER_INPUT_PATH, overwrite=True)
    expect_conflict("another input", source=INPUT_PATH)


def test_an_edit_is_detected_at_the_same_size_and_mtime():
    status = RESULT_PATH.stat()
    RESULT_PATH.write_text("First")
    os.utime(RESULT_PATH, ns=(status.st_atime_ns, status.st_mtime_ns))
    expect_conflict("has been changed")


def test_a_concurrent_edit_is_preserved():
    with (
        pytest.raises(IntrinsicError, match="has been changed"),
        OutputManifest(OUTPUT_DIRECTORY).open_files(
            "new", "result", source=INPUT_PATH
        ) as temporary_paths,
    ):
        for temporary_path in temporary_paths:
            temporary_path.write_text("second")
        RESULT_PATH.write_text("painted")
    assert RESULT_PATH.read_text() == "painted" and sorted(os.listdir(OUTPUT_DIRECTORY)) == [
        MANIFEST_NAME,
        "result",
    ]


def test_links_and_unrecorded_files_are_not_replaced():
    RESULT_PATH.rename("kept")
    RESULT_PATH.symlink_to(Path("kept").absolute())
    expect_conflict("not a file that this program")
    Path("kept").replace(RESULT_PATH)
    (OUTPUT_DIRECTORY / MANIFEST_NAME).write_bytes(b"\xff damaged")
    expect_conflict("not a file that this program")
    write_result("second", overwrite=True)
    write_result("third")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_overwrite_never_replaces_an_input(link):
    link(RESULT_PATH.absolute(), "input")
    expect_conflict("one of the inputs", source=Path("input"), overwrite=True)


def test_a_named_output_is_replaced_regardless_of_its_source():
    with open_named_output(RESULT_PATH, [OTHER_INPUT_PATH, None], False) as temporary_path:
        temporary_path.write_text("second")
    assert RESULT_PATH.read_text() == "second"


def test_only_unedited_files_are_removed_and_registration_needs_no_manifest():
    (OUTPUT_DIRECTORY / "mine").touch()
    manifest = OutputManifest(OUTPUT_DIRECTORY)
    manifest.register_existing_files("mine")
    manifest.remove("mine")
    manifest.remove("result")
    assert sorted(os.listdir(OUTPUT_DIRECTORY)) == [MANIFEST_NAME, "mine"]
    (OUTPUT_DIRECTORY / MANIFEST_NAME).unlink()
    OutputManifest(OUTPUT_DIRECTORY).register_existing_files("mine", "absent")
    OutputManifest(OUTPUT_DIRECTORY).remove("mine")
    assert os.listdir(OUTPUT_DIRECTORY) == [MANIFEST_NAME]


def test_manifest_contains_no_paths_and_does_not_grow_with_reruns():
    manifest_content = (OUTPUT_DIRECTORY / MANIFEST_NAME).read_text()
    write_result("first")
    assert (OUTPUT_DIRECTORY / MANIFEST_NAME).read_text() == manifest_content and set(
        manifest_content
    ) <= set("0123456789abcdef \n")


def test_exactly_one_concurrent_command_writes_each_name():
    names = [str(number) for number in range(30)]

    def run_command(source):
        manifest = OutputManifest(OUTPUT_DIRECTORY)
        succeeded = []
        for name in names:
            try:
                manifest.write(name, str(source), source)
                succeeded.append(name)
            except IntrinsicError:
                pass
        return succeeded

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run_command, (INPUT_PATH, OTHER_INPUT_PATH))
    assert sorted(first + second) == sorted(names)
    assert all((OUTPUT_DIRECTORY / name).read_text() == str(INPUT_PATH) for name in first)


def test_locks_and_temporary_files_expire_with_their_process():
    script = """if True:
        from pathlib import Path
        from caffe_intrinsic.system.files import open_atomic_path
        from caffe_intrinsic.system.output_manifest import lock_directory
        with lock_directory(Path("run")), open_atomic_path(Path("run/scene/a.exr")) as path:
            path.touch()
            input("ready\\n")
    """
    with subprocess.Popen(
        [sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        with pytest.raises(IntrinsicError, match="another command"), lock_directory(Path("run")):
            pass
        with lock_directory(Path("run"), "another-shard"):
            assert len(list(Path("run/scene").glob(".partial-*.exr"))) == 1
        child.kill()
    Path("run/.partial-notes.txt").touch()
    with lock_directory(Path("run")):
        pass
    assert {path.name for path in Path("run").rglob("*")} == {"scene", ".partial-notes.txt"}


def test_a_temporary_file_in_use_is_not_removed():
    with open_atomic_path(OUTPUT_DIRECTORY / "new") as temporary_path:
        temporary_path.write_text("whole")
        remove_stale_temporary_files(OUTPUT_DIRECTORY)
    assert (OUTPUT_DIRECTORY / "new").read_text() == "whole"
