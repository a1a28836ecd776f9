"""The tables and figures that the analysis's own functions made."""

from collections.abc import Iterator

from trialwise.outputs import Results
from trialwise.report.blocks import Block, Fold, Heading
from trialwise.report.page import Page


def extras(results: Results, page: Page) -> Iterator[Block]:
    for name, function in results.settings["extras"].items():
        folder = results.root / "extras" / name
        blocks: list[Block] = []
        for path in [*sorted(folder.glob("*.png")), *sorted(folder.glob("*.tsv"))]:
            file = path.relative_to(results.root).as_posix()
            title = path.stem.replace("_", " ")
            blocks.append(Heading(title[:1].upper() + title[1:]))
            if path.suffix == ".png":
                blocks.append(page.picture(results.root, file, title))
            else:
                blocks.append(page.table(results.table(file), None, file))
        if blocks:
            yield Fold(name, blocks, f"made by {function}", is_open=True)
