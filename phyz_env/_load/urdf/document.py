"""A URDF's text as a tree of elements, and that tree as text again with each element on its original line.

ROS and Bullet read URDF with TinyXML, so published files have what a strict parser refuses: undeclared prefixes, a bare
`&`, `--` in comments, and text before the declaration or after the root. Python's HTML tokenizer takes all of these.
"""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_FOREIGN = re.compile(r"<(gazebo|ros2_control)(?=[\s/>])(?:[^>]*/>|.*?</\1\s*>)", re.DOTALL)
_ROOT = re.compile(r"<([A-Za-z][^\s/>]*)")


class Element(ElementTree.Element):
    line = 0


class XacroError(ValueError):
    def __init__(self, found: str, file: str) -> None:
        super().__init__(
            f"it is xacro, which must be expanded first: pip install xacro, then xacro {file} -o robot.urdf "
            f"(it has {found})"
        )


def is_urdf(text: str) -> bool:
    root = _ROOT.search(_COMMENT.sub("", text))
    return root is not None and root[1] == "robot"


def line_of(element: ElementTree.Element) -> int:
    return getattr(element, "line", 0)


def parsed(text: str, file: str) -> ElementTree.Element:
    """The `<robot>`, without the elements of Gazebo and ros2_control."""
    text = _COMMENT.sub(_blank, text)
    if macro := re.search(r"<xacro:[\w.-]*", text):
        raise XacroError(f"{macro[0]}>", file)
    parser = _Parser()
    parser.feed(_FOREIGN.sub(_blank, text))
    if parser.root is None or parser.open:
        inside = f"<{parser.open[-1].tag}> of line {parser.open[-1].line}" if parser.open else "<robot>"
        raise ValueError(f"XML parse error: the file ends inside {inside}")
    return parser.root


def written(root: ElementTree.Element) -> str:
    """The lines are kept so that MuJoCo's errors point into the user's file."""
    pieces, line = [], 1

    def write(element: ElementTree.Element) -> None:
        nonlocal line
        attributes = "".join(f" {name}={quoteattr(value)}" for name, value in element.items())
        pieces.append("\n" * (line_of(element) - line) + f"<{element.tag}{attributes}>")
        line = max(line, line_of(element))
        for child in element:
            write(child)
        pieces.append(f"</{element.tag}>")

    write(root)
    return "".join(pieces)


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


class _Parser(HTMLParser):
    """Builds the first top-level element. Tags must nest, and each attribute needs one value."""

    def __init__(self) -> None:
        super().__init__()
        self.root: Element | None = None
        self.open: list[Element] = []

    def set_cdata_mode(self, *args: object, **keywords: object) -> None:
        """XML has no elements of raw text, as `<script>` is in HTML."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.root is not None and not self.open:
            return
        element = Element(tag)
        element.line = self.getpos()[0]
        for name, value in attrs:
            if value is None or name in element.attrib:
                fault = "has no value" if value is None else "is repeated"
                raise ValueError(f"XML parse error in line {element.line}: {name!r} in <{tag}> {fault}")
            element.set(name, value)
        if self.open:
            self.open[-1].append(element)
        else:
            self.root = element
        self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        if self.open and (element := self.open.pop()).tag != tag:
            raise ValueError(
                f"XML parse error in line {self.getpos()[0]}: </{tag}> closes <{element.tag}> of line {element.line}"
            )
