"""A page's accessibility tree as an outline, and the references that name its elements. No I/O."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.schema import Json

_ACTED_ON = frozenset(
    {"button", "link", "textbox", "searchbox", "checkbox", "radio", "switch", "combobox", "listbox", "option"}
    | {"menuitem", "menuitemcheckbox", "menuitemradio", "tab", "treeitem", "slider", "spinbutton"}
)
_WRAPPERS = {"none", "generic", "paragraph", "RootWebArea", "LabelText", "MenuListPopup", "strong", "emphasis"}
_NOISE = {"InlineTextBox", "ListMarker", "LineBreak"}
_CONTAINERS = {"row", "LayoutTableRow", "listitem", "article", "dialog", "alertdialog"}
_STATES = ("checked", "selected", "expanded", "pressed", "disabled", "required")
DEEPEST = 200


class Node(Struct):
    role: str
    name: str
    dom: int | None
    details: str = ""
    acted_on: bool = False
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Likeness(Struct, frozen=True):
    """What an element is to a reader. It outlives the element when a page draws itself anew."""

    url: str
    role: str
    name: str
    around: str  # the text of its row, list item or dialog: what tells one "Delete" from the next


class Element(Struct):
    document: str
    dom: int
    likeness: Likeness
    unique: bool = True

    def __str__(self) -> str:
        return f'{self.likeness.role} "{self.likeness.name}"'


def tree(nodes: list[Json]) -> list[Node]:
    by_id = {node["nodeId"]: node for node in nodes}

    def build(raw: Json, depth: int) -> list[Node]:
        role, name = (str(raw.get(key, {}).get("value", "")) for key in ("role", "name"))
        states = {one["name"]: one["value"].get("value") for one in raw.get("properties", ())}
        if role in _NOISE or (role == "StaticText" and not name.strip()):
            return []
        inner = [by_id[one] for one in raw.get("childIds", ()) if one in by_id and depth < DEEPEST]
        children = [node for child in inner for node in build(child, depth + 1)]
        acted_on = role in _ACTED_ON or (bool(states.get("focusable")) and role != "RootWebArea")
        if raw.get("ignored") or (role in _WRAPPERS and not acted_on):
            return children
        details = "".join(f" [{state}]" for state in _STATES if states.get(state) in (True, "true", "mixed"))
        value = str(raw.get("value", {}).get("value", ""))
        details += f" value={one_line(value)!r}" if value else ""
        if all(child.role == "text" for child in children):
            said = "".join("".join(child.name for child in children).split())
            children = [] if said in ("".join(name.split()), "".join(value.split())) else children
        role = "text" if role == "StaticText" else role
        return [Node(role, one_line(name, 2000), raw.get("backendDOMNodeId"), details, acted_on, children)]

    return build(nodes[0], 0) if nodes else []


class References:
    """A number is never given twice, in any tab, so an old reference cannot come to mean another element."""

    def __init__(self) -> None:
        self._elements: dict[str, Element] = {}
        self._names: dict[tuple[str, int, Likeness], str] = {}

    def get(self, ref: str) -> Element:
        if ref not in self._elements:
            raise Refused(f"There is no element {one_line(ref, 40)}. Take a snapshot, and use a ref from it.")
        return self._elements[ref]

    def outline(self, roots: list[Node], document: str, url: str) -> tuple[str, list[Element]]:
        """The text of a snapshot, and the elements in it that can be acted on."""
        lines: list[str] = []
        present: list[Element] = []

        def visit(node: Node, depth: int, around: str) -> None:
            if node.role in _CONTAINERS:
                around = one_line(" ".join(inner.name for inner in node.walk()), 300)
            line = "  " * depth + "- " + node.role + (f' "{node.name}"' if node.name else "") + node.details
            if node.acted_on and node.dom is not None:
                element = Element(document, node.dom, Likeness(url.partition("#")[0], node.role, node.name, around))
                ref = self._names.setdefault((document, node.dom, element.likeness), f"e{len(self._names) + 1}")
                self._elements[ref] = element
                present.append(element)
                line += f" [ref={ref}]"
            lines.append(line)
            for child in node.children:
                visit(child, depth + 1, around)

        for root in roots:
            visit(root, 0, "")
        alike = Counter(element.likeness for element in present)
        for element in present:
            element.unique = alike[element.likeness] == 1
        return "\n".join(lines), present


def successor(old: Element, present: list[Element]) -> Element | None:
    """The element that `old` now stands for, if that is beyond doubt."""
    for element in present:
        # A framework may keep a node and give it to another row, so being the same node is not enough.
        same_node = (element.document, element.dom) == (old.document, old.dom)
        if same_node and element.likeness.around == old.likeness.around:
            return element
    alike = [element for element in present if element.likeness == old.likeness]
    return alike[0] if old.unique and len(alike) == 1 else None
