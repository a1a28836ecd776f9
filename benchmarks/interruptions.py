"""Kill a run at random moments, and let it meet a full disk; it must end as an undisturbed run does.

python benchmarks/interruptions.py [--kills 20] [--small-disk FOLDER]

FOLDER must be an empty file system of its own, of 50 to 500 MB, since it is filled to the brim.
"""

import argparse
import hashlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "bids_example"


def start(out):
    command = [sys.executable, "-m", "trialwise", "run", str(EXAMPLE), str(out), "--nprocs", "2"]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0
    )


def finish(out):
    process = start(out)
    printed = process.communicate()[1]
    return process.returncode, printed


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".trialwise" not in path.parts)
    return {path.relative_to(folder): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def entries(folder):
    return sum(len(files) for _, _, files in os.walk(folder))


def kill_repeatedly(out, expected, n_entries, kills):
    """Kill each restart when the folder has grown to a random size, so that kills fall among the writes."""
    rng, faults, killed = random.Random(0), 0, 0
    for drawn in sorted(rng.sample(range(1, n_entries - 10), kills)):
        process, size = start(out), max(drawn, entries(out) + 1)
        while entries(out) < size and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.02))
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            killed += 1
        process.communicate()
        found = contents(out)
        broken = found.items() - expected.items()
        faults += len(broken)
        print(f"kill {killed}: {len(found)} of {len(expected)} files, {len(broken)} not whole", flush=True)
    same = finish(out)[0] == 0 and contents(out) == expected
    print(f"after {killed} kills, the results are {'the same' if same else 'DIFFERENT'}", flush=True)
    return faults + (not same)


def fill_disk(disk):
    """The undisturbed run is made in the same place, since its analysis.toml holds relative paths."""
    out, ballast = disk / "out", disk / "ballast"
    faults, expected = finish(out)[0], contents(out)
    size = sum(path.stat().st_blocks * 512 for path in out.rglob("*") if path.is_file())
    shutil.rmtree(out)
    for share in (0.01, 0.4, 0.9):
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free - int(share * size)))
        status, printed = finish(out)
        clear = status == 1 and "Free space" in printed and "Traceback" not in printed
        ballast.unlink()
        same = finish(out)[0] == 0 and contents(out) == expected
        print(
            f"room for {share:.0%}: clear message {clear}, same result after freeing space {same}", flush=True
        )
        faults += not (clear and same)
        shutil.rmtree(out)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--small-disk", type=Path)
    options = parser.parse_args()
    disk = options.small_disk
    if disk and (not disk.is_mount() or any(disk.iterdir()) or shutil.disk_usage(disk).total > 500 << 20):
        parser.error("--small-disk must be the empty mount point of a file system of at most 500 MB")
    with tempfile.TemporaryDirectory() as folder:
        calm = Path(folder, "undisturbed")
        status, printed = finish(calm)
        if status:
            sys.exit(printed)
        expected = contents(calm)
        faults = kill_repeatedly(Path(folder, "killed"), expected, entries(calm), options.kills)
        if disk:
            faults += fill_disk(disk)
    sys.exit(f"{faults} faults" if faults else 0)


if __name__ == "__main__":
    main()
