"""Sources as real disks have them: other spellings, odd times, and folders that cannot be read."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from common.errors import Refused
from ctmap.logs import (
    Log,
    choose_folders,
    log_key,
    log_url,
    read_log,
    short_name,
    without_repeats,
)
from storage.copying import manifest
from storage.copying.copier import copy_bundles, missing_copies
from storage.copying.deletion import delete_copies
from storage.copying.scrub import check_copies
from storage.source import is_remote, list_logs
from tests.storage.copying.sources import FOLDER, contents, make_log, needs_ssh


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(name))


def test_letter_case_does_not_matter(source, origin, store):
    names = ["BUNDLED/0-9.gz", "bundled/0-9.GZ", "Bundled/30-39.CSV.Gz", "40-49.CSV"]
    put(origin, *names)
    put(origin.parent / "capitals", "BUNDLED/0-4.gz")
    capitals, log = list_logs(source, loose=True)
    assert [bundle.name for bundle in capitals.bundles] == ["BUNDLED/0-4.gz"]
    assert {bundle.name for bundle in log.bundles} == set(contents(origin))
    assert [bundle.name for bundle in log.bundles if bundle.loose] == ["40-49.CSV"]
    assert copy_bundles(log, log.bundles, store).files == 7
    assert contents(store / FOLDER) == contents(origin)
    assert missing_copies(log, log.bundles, store) == check_copies(store) == []
    delete_copies(log, log.bundles, store)
    assert contents(store) == {}


def test_a_store_that_ignores_case_never_gives_one_bundle_for_another(origin, store):
    put(origin, "BUNDLED/0-9.gz")
    (store / FOLDER / "bundled").mkdir(parents=True)
    (store / FOLDER / "BUNDLED").symlink_to("bundled")
    log = read_log(origin)
    result = copy_bundles(log, log.bundles, store)
    assert (result.files, list(result.failed), result.stopped) == (3, ["BUNDLED/0-9.gz"], False)
    assert read_log(store / FOLDER).bundles == log.bundles[1:]


def test_rows_that_we_cannot_read_are_named_with_the_way_out(source, origin):
    foreign = {
        "30-39.csv": "pack it with gzip, as 30-39.gz",
        "40-49.csv.ZST": ".zst files are not read",
        "50-59.tar.gz": ".tar.gz files are not read",
        "60-69.xz": "unpack it",
        "70-79.bz2": "unpack it",
        "80-89.zip": "unpack it",
        "90-99 (1).gz": "rename it to 90-99.gz",
        f"100-{2**63 - 1}.gz": "index above",
    }
    harmless = ["0-9.zst", "10-19.csv", "200-209.gz.sha256", "200-209.md5", "200-209.gz.part"]
    harmless += ["200-209.tmp.gz", ".200-209.gz.Ab12Cd", "._200-209.gz", "README.txt"]
    put(origin / "bundled", *foreign, *harmless)
    (log,) = list_logs(source)
    assert len(log.bundles) == 3
    assert [name for name, _ in log.foreign] == [f"bundled/{name}" for name in foreign]
    for (_, reason), wanted in zip(log.foreign, foreign.values(), strict=True):
        assert wanted in reason


def test_every_name_fits_the_ledger(source, origin, store):
    longest = "30-39.gz".zfill(247)
    put(origin / "bundled", longest, "40-49.gz".zfill(248), os.fsdecode(b"50-59\xff\n.zip"))
    (log,) = list_logs(source)
    assert log.bundles[-1].name == f"bundled/{longest}"
    assert copy_bundles(log, log.bundles, store).files == 4
    (long, reason), (hostile, _) = log.foreign
    assert len(long) <= 255 and long.endswith("40-49.gz") and "longer than 255" in reason
    assert hostile.isascii() and hostile.isprintable()


@pytest.mark.parametrize("colon", [":", "", "_", "-", "\uf022", "\uf03a", "\uff1a", "%3A"])
def test_a_log_is_the_same_whatever_became_of_its_colon(colon):
    folder = FOLDER.replace(":", colon)
    assert (log_key(folder), short_name(folder)) == (FOLDER, "xenon2025h1")
    assert log_url(folder) == "https://ct.example/logs/xenon2025h1"
    assert log_url(f"http{colon}__a.b_c") == "http://a.b/c"
    assert not is_remote(f"{folder}:8443")
    logs = [Log(folder, "", ()), Log("other", "", ())]
    for name in (FOLDER, folder, "xenon2025h1", "https://ct.example/logs/xenon2025h1/"):
        assert choose_folders(logs, name) == logs[:1]


@pytest.mark.parametrize("folder", ["https", "httpd_logs", "ct.example_https__x", "https_a__b"])
def test_other_folders_keep_their_names(folder):
    assert (log_key(folder), short_name(folder), log_url(folder)) == (folder, folder, None)


def test_two_spellings_are_one_log(origin):
    twin = make_log(origin.parent, FOLDER.replace(":", "_"), sizes=[3000, 1000, 2000, 5])
    logs = choose_folders(list_logs(str(origin.parent)), "xenon2025h1")
    assert [len(log.bundles) for log in without_repeats(logs)] == [3, 1]
    put(twin, "bundled/0-9.gz")
    with pytest.raises(Refused, match=r"both hold bundled/0-9\.gz"):
        without_repeats(list_logs(str(origin.parent)))


@needs_ssh
@pytest.mark.parametrize("prefix", ["", "127.0.0.1:"])
def test_any_time_is_listed_copied_and_told_from_the_next(prefix, host, store):
    seconds = [15_032_385_535, -1, -(2**31), -11_644_473_600, -(10**11), 10**12]
    # Memory keeps times that the store's disk does not.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as source:
        files = sorted((make_log(Path(source), sizes=[9] * 6) / "bundled").iterdir())
        for later in (0, 3600):
            for file, second in zip(files, seconds, strict=True):
                os.utime(file, (0, second + later))
            (log,) = list_logs(prefix + source)
            assert log.bundles[:4] == list_logs(source)[0].bundles[:4]
            assert all(-(2**63) <= bundle.mtime_ns < 2**63 for bundle in log.bundles)
            assert copy_bundles(log, log.bundles, store, streams=1).files == 6
            assert missing_copies(log, log.bundles, store) == check_copies(store) == []


def test_a_manifest_with_a_time_past_64_bits_still_counts(origin, store):
    late = 15_032_385_535 * 10**9
    os.utime(origin / "bundled/0-9.gz", ns=(late, late))
    shutil.copytree(origin, store / FOLDER)
    line = {"version": 1, "name": "bundled/0-9.gz", "size": 3000, "mtime_ns": late, "xxh3_128": ""}
    (store / FOLDER / manifest.MANIFEST_NAME).write_text(json.dumps(line) + "\n")
    log = read_log(origin)
    assert missing_copies(log, log.bundles, store) == []


def test_loose_files_bring_the_hint(source, origin):
    put(origin.parent / "axe", "0-4.csv")
    with pytest.raises(Refused, match="Add --loose"):
        list_logs(source, needed=["axe"])
    shutil.rmtree(origin)
    with pytest.raises(Refused, match=r"axe holds \.csv files\. Add --loose"):
        list_logs(source)
    with pytest.raises(Refused, match="--all --loose"):
        read_log(origin.parent)


LISTER = """
import sys
from common.errors import Refused
from storage.source import list_logs
for needed in (None, ["xenon2025h1"], ["shut"]):
    try:
        print([log.name for log in list_logs(sys.argv[1], needed=needed)])
    except Refused as refusal:
        print(refusal)
"""


def listed_without_privilege(source, tmp_path):
    """What --all, --server xenon2025h1 and --server shut see. Root would read any folder."""
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    shell = tmp_path / "shell"  # rsync's other end, on this machine and with the same rights
    shell.write_text('#!/bin/sh\nshift\nexec "$@"\n')
    shell.chmod(0o755)
    command, environment = [*drop, sys.executable, "-c", LISTER, source], {"RSYNC_RSH": str(shell)}
    return subprocess.check_output(command, env=os.environ | environment, text=True).splitlines()


@pytest.mark.parametrize(
    "prefix", ["", pytest.param("127.0.0.1:", marks=pytest.mark.needs("rsync"))]
)
@pytest.mark.parametrize(("inside", "mode"), [("", 0), ("", 0o444), ("bundled", 0)])
def test_an_unreadable_folder_stops_only_who_may_need_it(origin, tmp_path, prefix, inside, mode):
    source, found = f"{prefix}{origin.parent}", "['xenon2025h1']"
    for name in (".Spotlight-V100", "System Volume Information", "$RECYCLE.BIN"):
        (origin.parent / name).mkdir(mode=0)
    assert listed_without_privilege(source, tmp_path) == [found] * 3
    shut = make_log(origin.parent, "https:__ct.example_shut") / inside
    shut.chmod(mode)
    everything, other, itself = listed_without_privilege(source, tmp_path)
    shut.chmod(0o700)
    assert "example_shut" in everything and "--server NAME" in everything
    assert other == found
    assert "example_shut" in itself and "Permission denied" in itself


@pytest.mark.parametrize("link", ["https:__ct.example_away", "away/bundled"])
def test_a_link_to_an_absent_disk_is_not_passed_over(source, origin, link):
    (origin.parent / "away").mkdir()
    (origin.parent / "latest").symlink_to("nowhere")
    assert len(list_logs(source)) == 1
    (origin.parent / link).symlink_to("nowhere")
    with pytest.raises(Refused, match=r"away.*plugged in"):
        list_logs(source)
    warnings = []
    assert len(list_logs(source, needed=[], warn=warnings.append)) == len(warnings) == 1
