"""From an expression's text to a tree of allowed operations. Python parses the text, and runs none of it."""

import ast
import keyword
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from trialwise.errors import InputError, suggest
from trialwise.expressions import grouped, rowwise
from trialwise.expressions.values import Value, of_kind

MAX_CHARACTERS = 4000
MAX_DEPTH = 100

_TEXT = r"""(?:'[^']*'|"[^"]*")"""
_DOTTED = r"(?<![\w.])[^\W\d]\w*(?:\.\w+)+"
_PIECE = re.compile(
    rf"(?P<text>{_TEXT})(?P<joined>\s*['\"])?|`(?P<name>[^`]+)`|(?P<dotted>{_DOTTED})|(?P<comment>#)|\s+"
)
_WORDS = {"true": 1.0, "false": 0.0}
_HINTS: dict[type[ast.AST], str] = {
    ast.BitAnd: 'Write "and" for &.',
    ast.BitOr: 'Write "or" for |.',
    ast.Invert: 'Write "not" for ~.',
    ast.BitXor: "Write ** for a power.",
    ast.IfExp: "Write where(condition, a, b).",
    ast.Is: "Write == to compare, and missing(x) to test for a missing value.",
    ast.IsNot: "Write != to compare, and not missing(x) to test for a value.",
}


@dataclass(frozen=True)
class Apply:
    """An operation on its arguments. `by` is None for one that works row by row."""

    operation: Callable[..., Value]
    arguments: tuple["Node", ...]
    by: tuple["Node", ...] | None = None


Node = Value | str | Apply  # A constant, a column's name, or an operation.


def spell_column(name: str) -> str:
    """Return a column's name as an expression writes it.

    >>> spell_column("reward"), spell_column("key press"), spell_column("class")
    ('reward', '`key press`', '`class`')
    """
    is_plain = name.isidentifier() and not keyword.iskeyword(name) and name not in _WORDS
    return name if is_plain else f"`{name}`"


def read_tree(text: str) -> tuple[Node, tuple[str, ...]]:
    """Return the tree, and the columns that it names in order of appearance."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"it is over the limit of {MAX_CHARACTERS} characters. Split it into derived columns."
        )
    reader = _Reader(text)
    source = _PIECE.sub(reader.set_aside, text).strip()
    try:
        with warnings.catch_warnings(action="error"):
            body = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError) as error:
        raise _too_deep() from error
    except (SyntaxError, ValueError) as error:
        raise _unreadable(source) from error
    return reader.read(body, source.encode(), 0), tuple(reader.names)


_WHOLE = [rowwise.OPERATORS[kind] for kind in (ast.Eq, ast.NotEq, ast.In, ast.NotIn)]
_PARTLY = [rowwise.FUNCTIONS[name, 2] for name in rowwise.PART_MATCHES]


def compared_values(tree: Node, partly: bool = False) -> list[tuple[str, str | float]]:
    """Return each column with each constant that it is compared with, as a whole or as part of a label."""
    return [pair for node in _nodes(tree) for pair in _compared(node, _PARTLY if partly else _WHOLE)]


def _compared(node: Node, operations: list[rowwise.Operation]) -> list[tuple[str, str | float]]:
    if not isinstance(node, Apply) or node.operation not in operations:
        return []
    return [
        (column, text.data.item())
        for other in node.arguments[1:]
        for column, text in ((node.arguments[0], other), (other, node.arguments[0]))
        if isinstance(column, str) and isinstance(text, Value)
    ]


def used_as_values(tree: Node) -> set[str]:
    """Return the columns that are used in any other way than by a comparison with quoted text."""
    others = [
        node
        for node in _nodes(tree)
        if isinstance(node, Apply)
        and not any(isinstance(value, str) for _, value in _compared(node, _WHOLE + _PARTLY))
    ]
    parts = [tree, *(part for node in others for part in (*node.arguments, *(node.by or ())))]
    return {part for part in parts if isinstance(part, str)}


def quoted_texts(tree: Node) -> list[str]:
    return [node.data.item() for node in _nodes(tree) if isinstance(node, Value) and node.kind == "text"]


def _nodes(tree: Node) -> Iterator[Node]:
    pending, seen = [tree], set()
    while pending:
        if id(node := pending.pop()) not in seen:
            seen.add(id(node))
            yield node
            if isinstance(node, Apply):
                pending += [*node.arguments, *(node.by or ())]


def _unreadable(source: str) -> InputError:
    if not source:
        return InputError("it is empty. Write an expression, or leave the key out.")
    if sign := re.search(r"[^\w\x00-\x7f]", source):
        return InputError(
            f'it holds "{sign[0]}", as word processors write it. Use straight quotes and the signs of the '
            "keyboard, or put `backticks` round a name that has it."
        )
    return InputError(
        "it cannot be read. Check its brackets and quotes, compare with ==, "
        "and put `backticks` round a name that holds spaces or signs, or is a word of Python."
    )


def _too_deep() -> InputError:
    return InputError(f"it nests over the limit of {MAX_DEPTH} operations. Split it into derived columns.")


def _refusal(node: ast.AST) -> InputError:
    usual = "Use columns, numbers, quoted text, arithmetic, comparisons, and/or/not/in and functions."
    return InputError(f"it holds something that expressions do not have. {_HINTS.get(type(node), usual)}")


def _operator(node: ast.AST) -> rowwise.Operation:
    if type(node) not in rowwise.OPERATORS:
        raise _refusal(node)
    return rowwise.OPERATORS[type(node)]


def _constant(node: ast.Constant) -> Value:
    if node.value is None:
        return of_kind("number", np.nan)
    if not isinstance(node.value, int | float):
        raise _refusal(node)
    if abs(node.value) > 1e300:
        raise InputError("it holds a number that is too large. Use one under 1e300.")
    return of_kind("truth" if isinstance(node.value, bool) else "number", float(node.value))


class _Reader:
    def __init__(self, text: str) -> None:
        self.names: dict[str, None] = {}
        self.quoted: dict[str, Value | str] = {}
        # Longer than any run of underscores in the text, so no name there can be taken for a stand-in.
        self.prefix = "_" * (1 + max(map(len, re.findall("_+", text)), default=0))

    def set_aside(self, piece: re.Match[str]) -> str:
        """Swap text and quoted or dotted names for stand-ins, so that Python reads nothing into them."""
        if piece["comment"]:
            raise InputError(
                "it holds a #, which would hide the rest. Put `backticks` round a name that has one."
            )
        if piece["joined"]:
            raise InputError("two quoted texts follow each other. Put a comma between them.")
        name = piece["name"] or piece["dotted"]
        if not (name or piece["text"]):
            return " "
        stand_in = f"{self.prefix}{len(self.quoted)}"
        self.quoted[stand_in] = name or of_kind("text", piece["text"][1:-1])
        return f" {stand_in} "

    def read(self, node: ast.expr, source: bytes, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise _too_deep()

        def each(*nodes: ast.expr) -> tuple[Node, ...]:
            return tuple(self.read(child, source, depth + 1) for child in nodes)

        match node:
            case ast.Constant():
                return _constant(node)
            case ast.Name():
                # The spelling comes from the source, since Python's parser normalizes Unicode names.
                return self.name(source[node.col_offset : node.end_col_offset].decode())
            case ast.UnaryOp():
                return Apply(_operator(node.op), each(node.operand))
            case ast.BinOp():
                return Apply(_operator(node.op), each(node.left, node.right))
            case ast.BoolOp():
                return Apply(_operator(node.op), each(*node.values))
            case ast.Compare():
                return _comparison(node, each)
            case ast.Call():
                return _call(node, each)
        raise _refusal(node)

    def name(self, spelling: str) -> Node:
        if spelling in _WORDS:
            return of_kind("truth", _WORDS[spelling])
        found = self.quoted.get(spelling, spelling)
        if isinstance(found, str):
            self.names[found] = None
        return found


_ReadEach = Callable[..., tuple[Node, ...]]


def _comparison(node: ast.Compare, each: _ReadEach) -> Node:
    (left,) = each(node.left)
    links = []
    for operator, right in zip(node.ops, node.comparators, strict=True):
        operation = _operator(operator)
        if isinstance(operator, ast.In | ast.NotIn):
            if not (isinstance(right, ast.List | ast.Tuple) and right.elts and len(node.ops) == 1):
                raise InputError("\"in\" takes a list of one or more values. Write, say, x in ['a', 'b'].")
            operands = each(*right.elts)
        else:
            operands = each(right)
        if any(isinstance(operand, Value) and operand.blank for operand in (left, *operands)):
            raise InputError("a comparison with None is never true. Write missing(x) instead.")
        links.append(Apply(operation, (left, *operands)))
        left = operands[0]
    return Apply(rowwise.both, tuple(links))


def _call(node: ast.Call, each: _ReadEach) -> Node:
    known = sorted({*rowwise.FUNCTIONS, *grouped.FUNCTIONS})
    if not isinstance(node.func, ast.Name) or node.func.id.startswith("_"):
        raise _refusal(node)
    name = node.func.id
    counts = [str(count) for other, count in known if other == name]
    if not counts:
        raise InputError(f'there is no function "{name}". {suggest(name, (other for other, _ in known))}')
    key = (name, len(node.args))
    if key not in known:
        raise InputError(
            f"{name} takes {' or '.join(counts)} argument(s), not {key[1]}. Write a grouping as by=."
        )
    if [each.arg for each in node.keywords] not in ([], ["by"] if key in grouped.FUNCTIONS else []):
        raise InputError(
            f"{name} cannot take these named arguments. Functions over rows, such as mean, take by=."
        )
    if key in rowwise.FUNCTIONS:
        return Apply(rowwise.FUNCTIONS[key], each(*node.args))
    arguments = each(*node.args)
    by: tuple[Node, ...] = ()
    if node.keywords:
        given = node.keywords[0].value
        by = each(*given.elts) if isinstance(given, ast.List | ast.Tuple) else each(given)
    if any(isinstance(part, Value) for part in by):
        raise InputError(
            "by= takes columns, not fixed values. Write their names without quotes: by=[run, cue]."
        )
    return Apply(grouped.FUNCTIONS[key], arguments, by)
