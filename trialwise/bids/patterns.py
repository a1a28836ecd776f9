"""Files in any layout, found by path patterns such as "logs/{participant}_run{run}.csv"."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from trialwise.bids.gifti import one_of_each_pair
from trialwise.bids.names import BidsFile, Entities, agree, natural, run_entities
from trialwise.errors import InputError, first_few

FIELDS = {"participant": "sub", "session": "ses", "task": "task", "run": "run"}
IMAGES = (".nii", ".nii.gz", ".img", ".img.gz", ".gii")
_PIECES = re.compile(r"(\{[^{}]*\}|\*+)")
_EDGE = r"(?:(?<![^\W_])|(?![^\W_]))"
_MOST_ENTRIES = 200_000


def check_pattern(pattern: str) -> str:
    """Return a pattern with forward slashes, or refuse a field that does not exist."""
    for index, piece in enumerate(_PIECES.split(pattern)):
        if piece != "*" and (piece[1:-1] not in FIELDS if index % 2 else set(piece) & set("{}")):
            raise InputError(
                f'"{piece}" has no meaning in a pattern. Use {{participant}}, {{session}}, {{task}}, '
                "{run}, and a single * for any other part of a name."
            )
    return pattern.replace("\\", "/")


def _expression(pattern: str) -> re.Pattern[str]:
    """Beside a `*`, a field takes a whole word, and a run a whole number.

    >>> _expression("{participant}*run{run}*").fullmatch("p12_cards_run10_x.csv").groupdict()
    {'sub': 'p12', 'run': '10'}
    """
    parts: list[str] = []
    for index, piece in enumerate(pieces := _PIECES.split(pattern)):
        if index % 2 == 0 or piece == "*":
            parts.append("[^/]*?" if piece == "*" else re.escape(piece))
        elif piece in pieces[:index]:
            parts.append(f"0*(?P={FIELDS[piece[1:-1]]})")
        elif piece == "{run}":
            parts.append(r"0*(?P<run>\d+)(?!\d)" if index == 1 else r"(?<!\d)0*(?P<run>\d+)(?!\d)")
        else:
            before, after = (
                _EDGE * (pieces[at : at + 2] in (["*", ""], ["", "*"])) for at in (index - 2, index + 1)
            )
            parts.append(f"{before}(?P<{FIELDS[piece[1:-1]]}>[^/]+?){after}")
    return re.compile("".join(parts))


def _matches(root: Path, pattern: str) -> Iterator[tuple[Path, Entities]]:
    expression, wildcards = _expression(pattern), "*".join(map(glob.escape, _PIECES.split(pattern)[::2]))
    for name in sorted(glob.glob(re.sub(r"\*+", "*", wildcards), root_dir=root), key=natural):  # noqa: PTH207
        if match := expression.fullmatch(name.replace(os.sep, "/")):
            fields = {key: value.removeprefix(f"{key}-") for key, value in match.groupdict().items()}
            yield root / name, fields


def match_files(
    root: Path, kind: str, pattern: str, tasks: Sequence[str], wanted: Entities
) -> list[BidsFile]:
    """Return the files that fit a pattern and the chosen tasks, in natural order, with their fields."""
    files = []
    for path, fields in _matches(root, pattern):
        # An Analyze image is known by its .img, and Excel keeps a ~$ file beside an open workbook.
        if path.suffix == ".hdr" and pattern.endswith(".hdr"):
            path = path.with_suffix(".img")
        suits = path.name.endswith(IMAGES) or kind not in ("bold", "mask")
        if suits and not path.name.startswith("~$") and not path.is_dir():
            _require_whole_label(kind, pattern, path, fields)
            files.append(BidsFile(path, run_entities(fields), kind))
    found = sorted({file.entities["task"] for file in files if "task" in file.entities})
    if len(found) > 1 and not tasks:
        raise InputError(f"data.files.{kind}: it matches the tasks {', '.join(found)}. Set [data] task.")
    chosen = [{**wanted, "task": task} for task in tasks] or [dict(wanted)]
    if not (files := [file for file in files if any(agree(file.entities, some) for some in chosen)]):
        near = describe(path for path in all_files(root) if path.suffix == Path(pattern).suffix)
        raise InputError(
            f'data.files.{kind}: no file in {root} matches "{pattern}"{" and [data] task" * bool(found)}. '
            f"Give the whole path from that folder.{f' It holds {near}.' * bool(near)}"
        )
    return one_of_each_pair(files)


def _require_whole_label(kind: str, pattern: str, path: Path, fields: Entities) -> None:
    """Read as P in the session 01_pre, the logs of P_01 and P_02 would be one person's history."""
    if (between := re.search(r"\{participant\}([^/{}*]+)\{session\}", pattern)) and fields["sub"].isalpha():
        start = fields["sub"] + between[1]
        if number := re.match(rf"(\d+){re.escape(between[1])}", fields["ses"]):
            raise InputError(
                f'data.files.{kind}: {path.name} could be of "{fields["sub"]}" or of "{start}{number[1]}". '
                f'Spell out more of the name in the pattern, as in "{start}{{participant}}".'
            )


def unmatched_beside(root: Path, files: Sequence[BidsFile], patterns: Collection[str]) -> list[Path]:
    """List the files of the same kind and folder that no pattern matches, as after a slip in a name."""
    taken = {path for pattern in patterns for path, _ in _matches(root, pattern)}
    return [
        path
        for folder, suffix in sorted({(file.path.parent, file.path.suffix.lower()) for file in files})
        for path in sorted(set(folder.iterdir()) - taken)
        if path.suffix.lower() == suffix and not path.name.startswith((".", "~$", "participants."))
    ]


def looks_smoothed(name: str) -> bool:
    """Whether a series is named as smoothed ones are by SPM (`swr`, `s8w`) or in BIDS."""
    return bool(re.search(r"^s\d*w(?![eio])|desc-smooth", name))


def all_files(root: Path) -> Iterator[Path]:
    """Yield the files below a folder, relative to it, apart from hidden ones and trialwise's own results."""
    seen = 0
    for folder, folders, names in os.walk(root):
        if (seen := seen + len(names) + 1) > _MOST_ENTRIES:
            return
        is_results = ".trialwise" in folders
        folders[:] = sorted(name for name in folders if not (is_results or name.startswith(".")))
        place = Path(folder).relative_to(root)
        yield from (place / name for name in sorted(names) if not (is_results or name.startswith(".")))


def other_images(root: Path, used: Collection[Path]) -> list[Path]:
    """List the images in a folder that are neither in `used` nor the raw images of a BIDS data set."""
    return [
        path
        for path in all_files(root)
        if path.name.endswith(IMAGES)
        and not re.fullmatch(r"sub-\w+/(ses-\w+/)?\w+/sub-[^/]+", path.as_posix())
        and root / path not in used
        and (root / path).exists()
    ]


def likely_pattern(path: Path) -> str:
    """Guess which numbers in a path tell people, sessions and runs apart.

    >>> likely_pattern(Path("spm/s07/run2/swrs07_0012.nii"))
    'spm/s{participant}/run{run}/swrs{participant}_*.nii'
    """
    text = re.sub(r"(?i)(run[-_]?)\d+", r"\1{run}", path.as_posix())
    text = re.sub(r"(?i)(ses(?:s|sion)?[-_]?)\d+", r"\1{session}", text)
    if person := re.search(r"(\D?)((?<=sub-)[^\W_]+|\d+)", text):
        # The same number after another sign is likely something else, such as an echo.
        same = rf"(?<={re.escape(person[1]) or '^'}){person[2]}(?!\d)"
        text = re.sub(same, "{participant}", text, count=len(path.parts))
    return re.sub(r"(?<![A-Z\d])\d+(?:[-_]\d+)*", "*", text)


def describe(paths: Iterator[Path] | Sequence[Path]) -> str:
    """Sum up many paths as a few patterns, each with its number of files."""
    counts = Counter(map(likely_pattern, paths))
    return first_few([f'"{pattern}" ({n})' for pattern, n in counts.most_common()], 4)
