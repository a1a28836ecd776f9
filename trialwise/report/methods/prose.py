"""The analysis file's names and expressions, as a paper would put them."""

import ast
import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from trialwise.expressions import grouped, rowwise
from trialwise.expressions.syntax import Apply, Node, read_tree
from trialwise.outputs import Results
from trialwise.report.peaks import kept
from trialwise.report.wording import joined, listed

Phrase = tuple[str, int]
"""Words, and how firmly they hold together. A phrase that is too loose for its place gets brackets."""
_CHOICE, _LOGIC, _CLAIM, _NOUN, _SUM, _PRODUCT, _POWER, _WORD = range(8)

_OPERATIONS = chain(rowwise.OPERATORS.items(), rowwise.FUNCTIONS.items(), grouped.FUNCTIONS.items())
_KEYS: dict[Any, Any] = {operation: key for key, operation in _OPERATIONS}
_SIGNS = {ast.Add: ("+", _SUM), ast.Sub: ("-", _SUM), ast.Pow: ("to the power", _POWER)}
_SIGNS |= {ast.Mult: ("\u00d7", _PRODUCT), ast.Div: ("/", _PRODUCT), ast.Mod: ("modulo", _POWER)}
_SPELT = {"+": "plus", "-": "minus", "\u00d7": "times", "/": "divided by"}
# Each claim, and its denial.
_CLAIMS: dict[Any, tuple[str, str]] = {
    **dict.fromkeys((ast.Eq, ast.In), ("was", "was not")),
    ast.Lt: ("was under", "was at least"),
    ast.Gt: ("was over", "was at most"),
    ("contains", 2): ("contained", "did not contain"),
    ("starts_with", 2): ("began with", "did not begin with"),
    ("ends_with", 2): ("ended with", "did not end with"),
    ("missing", 1): ("was missing", "was not missing"),
}
_DENIALS = {ast.NotEq: ast.Eq, ast.NotIn: ast.In, ast.GtE: ast.Lt, ast.LtE: ast.Gt}
_MIRRORED = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}
_NOUNS = {"abs": "absolute value", "log": "natural logarithm", "exp": "exponential", "sqrt": "square root"}
_NOUNS |= {"n": "number of values", "sd": "standard deviation", "min": "minimum", "max": "maximum"}
_NOUNS |= {"first": "first value", "last": "last value", "lag": "previous value", "lead": "next value"}
_NOUNS |= {"center": "mean-centred value", "zscore": "z score", "round": "rounded value", "ceil": "ceiling"}
_NOUNS |= {"count": "running count", "cumsum": "running sum"}
_FORMS = {
    ast.FloorDiv: "the floor of ({} / {})",
    ("lag", 2): "the value of {} from {} rows earlier",
    ("lead", 2): "the value of {} from {} rows later",
    ("round", 2): "{} rounded to {} decimals",
    ("clip", 3): "{} limited to the range from {} to {}",
    ("fill", 2): "{} (or {}, if that was missing)",
}
_MOST_BRACKETS, _MOST_SPELT_OUT = 12, 100


def words(name: object) -> str:
    return str(name).replace("_", " ")


def quoted(*names: object) -> str:
    """Give names by which the reader finds a result."""
    return listed(f'"{words(name)}"' for name in names)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def formula(model: str) -> str:
    """Say a model over people.

    >>> formula("group * age + `body mass` + sex:test_site")
    'group crossed with age, plus body mass, plus sex by test site'
    """
    links = {"+": ", plus ", "*": " crossed with ", ":": " by "}
    return words(re.sub(r"`(.*?)`|\s*([+*:])\s*", lambda found: found[1] or links[found[2]], model))


class Numbering:
    """Refers to models or designs by their places.

    >>> refer = Numbering("model", "abcd")
    >>> refer(*"bcb"), refer.repeating({"b": "a", "c": "a", "d": "a"})
    ('models 2 and 3', 'Models 2 to 4 repeated model 1')
    """

    def __init__(self, noun: str, names: Iterable[str]) -> None:
        self.noun, self.places = noun, {name: place for place, name in enumerate(dict.fromkeys(names), 1)}

    def __call__(self, *names: str, repeats: bool = False) -> str:
        own = [self.places[name] for name in (names if repeats else dict.fromkeys(names))]
        if own[2:] and own == list(range(own[0], own[-1] + 1)):
            return f"{self.noun}s {own[0]} to {own[-1]}"
        return f"{self.noun}{'s' * (len(own) > 1)} {joined(list(map(str, own)))}"

    def repeating(self, originals: dict[str, str]) -> str:
        several = len(set(originals.values())) > 1
        which = self(*originals.values(), repeats=several) + " respectively" * several
        return f"{self(*originals).capitalize()} repeated {which}"


class Prose:
    """Puts one analysis into words. A short derived condition is spelt out wherever it is used."""

    def __init__(self, results: Results) -> None:
        first: dict[str, str] = {}
        alike = {name: repr(glm | {"first_level": 0, "like": 0}) for name, glm in results.designs.items()}
        self.twins = {name: first[key] for name, key in alike.items() if first.setdefault(key, name) != name}
        """The designs that have an earlier one's events and contrasts."""
        self.designs = Numbering("design", [*first.values(), *self.twins])
        self.models = Numbering("model", results.table_or_empty("behaviour/models.tsv").get("model", []))
        self._conditions, self._named = dict[str, list[Phrase]](), set[str]()
        for name, text in results.settings["columns"].items():
            said, rank = self._say(tree := self._read(text), self.name)
            if rank in (_LOGIC, _CLAIM) and len(said) < _MOST_SPELT_OUT and name not in self._named:
                self._conditions[name] = [(said, rank), self._claim(tree, denied=True)]

    def name(self, column: str) -> str:
        """Name a column, or a model's variable."""
        self._named.add(column)
        fit, _, variable = column.partition(".")
        if variable and fit in self.models.places:
            variable = "prediction error" if variable == "rpe" else words(variable)
            return f"the {variable} from {self.models(fit)}"
        return {"run_id": "run", "participant_id": "participant", "lag_s": "lag"}.get(column, words(column))

    def value(self, *texts: object, name: Callable[[str], str] | None = None) -> str:
        """Say what expressions give."""
        said = (self._say(self._read(str(text)), name or self.name) for text in texts)
        return listed("whether " * (rank in (_LOGIC, _CLAIM)) + text for text, rank in said)

    def holds(self, text: str) -> str:
        """Say a condition, to follow "where" or "if"."""
        return self._claim(self._read(text))[0]

    def definitions(self, texts: dict[str, str]) -> list[str]:
        """Define derived values. Call this last, since a condition is defined only if its name was used."""
        said = {name: self.value(text) for name, text in texts.items() if name != text}
        unused = self._conditions.keys() - self._named
        return [f"{words(name)} was {text}" for name, text in said.items() if name not in unused]

    def _read(self, text: str) -> Node | Phrase:
        """An expression that has too many brackets for words stays as it was written."""
        tree, names = read_tree(text)
        self._named.update(names if (is_long := text.count("(") > _MOST_BRACKETS) else ())
        return (text, _CHOICE) if is_long else tree

    def _claim(self, node: Node | Phrase, denied: bool = False) -> Phrase:
        if (said := self._say(node, self.name, denied))[1] in (_LOGIC, _CLAIM):
            return said
        return f"{_within(_NOUN, said)} was {'false' if denied else 'true'}", _CLAIM

    def _say(self, node: Node | Phrase, name: Callable[[str], str], denied: bool = False) -> Phrase:
        """Only a claim can be `denied`."""
        if isinstance(node, tuple):
            return node
        if isinstance(node, str):
            is_condition = node in self._conditions and name == self.name
            return self._conditions[node][denied] if is_condition else (name(node), _WORD)
        if not isinstance(node, Apply):
            if node.kind == "truth":
                return "true" if node.data.item() else "false", _WORD
            value = node.data.item()
            return f'"{value}"' if node.kind == "text" else f"{value:.15g}".replace("nan", "missing"), _WORD
        key, (first, *others) = _KEYS[node.operation], node.arguments
        if key in _MIRRORED and not isinstance(first, str | Apply):  # the number goes last
            key, first, others = _MIRRORED[key], others[0], [first]
        if key is ast.Not or (key is ast.And and not others):
            return self._claim(first, denied != (key is ast.Not))
        if key in (ast.And, ast.Or):
            link = " and " if (key is ast.And) != denied else " or "
            return link.join(_within(_CLAIM, self._claim(each, denied)) for each in node.arguments), _LOGIC
        if key == ("where", 3):
            then, otherwise = (self._say(each, name) for each in others)
            return f"{_within(_NOUN, then)} if {self._claim(first)[0]}, or else {otherwise[0]}", _CHOICE
        text, rank = _applied(key, [self._say(each, name) for each in (first, *others)], denied)
        by = listed(_within(_WORD, self._say(each, name)) for each in node.by or ())
        # The groups follow their own function's name, since its argument may have others.
        return text.replace(" of ", f" (within each {by}) of ", 1) if by else text, rank


def _applied(key: Any, parts: list[Phrase], denied: bool) -> Phrase:
    if key in _CLAIMS or key in _DENIALS:
        subject, *others = (_within(_NOUN, part) for part in parts)
        verb = _CLAIMS[_DENIALS.get(key, key)][denied != (key in _DENIALS)]
        return f"{subject} {verb} {'one of ' * (len(others) > 1)}{joined(others)}".strip(), _CLAIM
    if key in _SIGNS:
        sign, rank = _SIGNS[key]
        left, right = _within(rank, parts[0]), _within(rank + 1, parts[1])
        sign = _SPELT.get(sign, sign) if "the " in left + right else sign
        return f"{left} {sign} {right}", _CHOICE if sign[1:] and rank > _SUM else rank  # words do not bind
    if key in (ast.USub, ast.UAdd):
        return "-" * (key is ast.USub) + _within(_WORD, parts[0]), _PRODUCT
    texts = [part[0] if part[1] == _NOUN and not parts[1:] else _within(_WORD, part) for part in parts]
    form = _FORMS.get(key) or f"the {_NOUNS.get(key[0], key[0])} of {joined(['{}'] * len(parts))}"
    return form.format(*texts), _CHOICE if key in _FORMS else _NOUN


def _within(least: int, phrase: Phrase) -> str:
    return phrase[0] if phrase[1] >= least else f"({phrase[0]})"


prose_of = kept(Prose)
