"""The stage of `[extras]`: runs the user's own functions on the results, and keeps what they return."""

import re
from pathlib import Path

import pandas as pd

from trialwise import user_code
from trialwise.errors import InputError
from trialwise.outputs import Results
from trialwise.pipeline.job import Job
from trialwise.pipeline.steps import Keyed, Output, Step

_HOW = 'Return a dict such as {"slopes": a pandas DataFrame, "figure_1": a matplotlib Figure}.'


def steps(job: Job) -> None:
    for name, reference in job.analysis.extras.items():
        results = Keyed(Results(job.store.root, job.layout), job.written())  # with the earlier extras' files
        source = user_code.source_file(reference)
        job.run(Step(name, _run, name, reference, source, results, place=f"extras.{name}"))


def _run(output: Output, name: str, reference: str, source: Path, results: Results) -> None:
    from matplotlib.figure import Figure

    function = user_code.load(reference)
    if not callable(function):
        raise InputError(f'"{reference}" is not a function. Name one that takes the results.')
    with user_code.blamed_on(source):
        products = function(results)
    if not isinstance(products, dict):
        raise InputError(f"the function returned a {type(products).__name__}. {_HOW}")
    for title, product in products.items():
        if not re.fullmatch(r"\w{1,100}", str(title), re.ASCII):
            raise InputError(f'"{title}" cannot name a file. Use letters, digits and underscores.')
        if isinstance(product, pd.DataFrame):
            named_index = any(level is not None for level in product.index.names)
            output.save(f"extras/{name}/{title}.tsv", product.reset_index() if named_index else product)
        elif isinstance(product, Figure):
            output.save(f"extras/{name}/{title}.png", product)
        else:
            raise InputError(f'"{title}" is a {type(product).__name__}. {_HOW}')
