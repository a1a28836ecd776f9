"""The works that the Methods may cite."""

import tomllib

from trialwise.report.wording import asset


def references(text: str) -> list[str]:
    """List the works that a text cites.

    >>> [work[:9] for work in references("by permutation (Winkler et al., 2014)")]
    ['Winkler A']
    """
    works = tomllib.loads(asset("references.toml"))
    return [works[citation] for citation in sorted(works) if citation in text]
