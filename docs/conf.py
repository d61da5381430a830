"""The manual as a site that works offline. Usage: sphinx-build -c docs . site"""

import ast
import dataclasses
import inspect
import re
import shutil
import textwrap
from pathlib import Path
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.parsers import Parser
from sphinx.pycode import ModuleAnalyzer

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
CODE = {
    (page.parent / target).resolve().relative_to(ROOT.resolve()).as_posix()
    for page in PAGES
    for target in re.findall(r"\]\(([\w./-]+\.py)\)", page.read_text("utf-8"))
}

project = html_title = "purerl"
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst", *CODE]
extensions = ["myst_parser", "sphinx.ext.autodoc"]
default_role = "literal"
myst_heading_anchors = 3
myst_fence_as_directive = ["math"]
autodoc_inherit_docstrings = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"
html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "75%"}}
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = False


class Code(Parser):
    """Each Python file that a page links to is a page too."""

    supported = ("code",)

    def parse(self, text: str, document: nodes.document) -> None:
        name = Path(document["source"]).resolve().relative_to(ROOT.resolve()).as_posix()
        listing = nodes.literal_block(text, text, language="python")
        document += nodes.field_list("", nodes.field("", nodes.field_name(text="orphan"), nodes.field_body()))
        document += nodes.section("", nodes.title(text=name), listing, ids=["code"])


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    """The README's table of what to read is the only index."""
    if name != root_doc:
        return
    for caption, row in re.findall(r"^\| (.+?) \| (\[.+) \|$", source[0], re.M):
        links = re.findall(r"\[(.)(.+?)\]\((.+?)\.\w+\)", row)
        entries = "".join(f"{first.upper()}{rest} <{page}>\n" for first, rest, page in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def add_captions(app: Sphinx, page: nodes.document) -> None:
    for image in list(page.findall(nodes.image)):
        if len(image.parent) == 1:
            figure = nodes.figure("", image.deepcopy(), nodes.caption(text=image["alt"]))
            page.set_id(figure)
            image.parent.replace_self(figure)


def write_formula(writer, node: nodes.math_block) -> None:
    """Browsers draw MathML themselves, so no script has to be fetched."""
    for line in re.sub(r"\\(begin|end){gathered}", "", node.astext()).split("\\\\\n"):
        formula = convert(line, display="block")
        writer.body.append(f'<div class="math-wrapper" style="padding: 0.5em 0">{formula}</div>')
    raise nodes.SkipNode


def as_written(app: Sphinx, what: str, name: str, thing: Any, *_: object) -> tuple[str, str | None] | None:
    """Signatures as the source has them. At run time, each type would show all its validators."""
    if dataclasses.is_dataclass(thing):
        own = {ast.unparse(line.target): line for line in fields_in(thing)}
        shown = (ast.unparse(own[field.name]) for field in dataclasses.fields(thing) if field.compare)
        return f"({', '.join(shown)})", None
    if what in ("function", "method") and inspect.isfunction(thing := inspect.unwrap(thing)):
        source = tree_of(thing)
        source.args.args = source.args.args[what == "method" :]
        return f"({ast.unparse(source.args)})", source.returns and ast.unparse(source.returns)
    return None


def tree_of(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def fields_in(kind: type) -> list[ast.AnnAssign]:
    bases = [base for base in reversed(kind.__mro__) if base.__module__.startswith("purerl")]
    return [line for base in bases for line in tree_of(base).body if isinstance(line, ast.AnnAssign)]


def with_fields(app: Sphinx, what: str, name: str, thing: Any, options: object, lines: list[str]) -> None:
    """A record's text goes on with that of its own fields. Bars are those of an absolute value."""
    if dataclasses.is_dataclass(thing):
        texts = ModuleAnalyzer.for_module(thing.__module__).find_attr_docs()
        lines += [
            f"- `{field}`: {' '.join(texts[own, field])}" for own, field in texts if own == thing.__name__
        ]
    lines[:] = [re.sub(r"(`[^`]*`)|\|", lambda found: found[1] or r"\|", line) for line in lines]


def is_a_field(app: Sphinx, what: str, name: str, thing: object, skip: bool, options: object) -> bool:
    return skip or (what == "class" and not (callable(thing) or hasattr(thing, "__get__")))


def add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.add_source_suffix(".py", "code")
    app.add_source_parser(Code)
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("source-read", add_navigation)
    app.connect("doctree-read", add_captions)
    app.connect("autodoc-process-signature", as_written)
    app.connect("autodoc-process-docstring", with_fields)
    app.connect("autodoc-skip-member", is_a_field)
    app.connect("build-finished", add_index)
