"""The public names stay, and imports run one way."""

import ast
import copy
import graphlib
import inspect
import json
import pickle
from pathlib import Path

import pytest

import modelviz
from modelviz.cli.main import main
from modelviz.ir.graph import Graph
from modelviz.view.options import Options

PACKAGE = Path(modelviz.__file__).parent
FRAMEWORKS = {"jax", "jaxlib", "haiku", "flax", "equinox", "torch", "transformers", "numpy"}
FRAMEWORKS |= {"keras", "diffusers", "peft", "timm", "torchvision"}
BASE = {"ir", "analysis", "amounts", "errors", "escape", "gc_pause", "files", "formats"}
BASE |= {"progress", "templating", "validation", "wording"}
MAY_IMPORT = {
    "capture": BASE | FRAMEWORKS,
    "passes": BASE,
    "view": BASE | {"passes"},
    "tables": BASE | {"passes", "view"},
    "layout": BASE | {"passes", "view", "templates"},
    "render": BASE | {"passes", "view", "layout", "templates"},
} | dict.fromkeys(BASE, BASE)
MAY_IMPORT["ir"] = BASE - {"analysis"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for first, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                yield from rest[:1] if first == "modelviz" else {first} & FRAMEWORKS


def test_imports_run_one_way():
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = set(imports(file)) - {part}
        assert used <= MAY_IMPORT.get(part, used - FRAMEWORKS), file


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions and for type checking count too."""
    files = {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in PACKAGE.rglob("*.py")
    }
    uses = graphlib.TopologicalSorter()
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                uses.add(module, *(name if name in files else node.module for name in names))
            elif isinstance(node, ast.Import):
                uses.add(module, *(alias.name for alias in node.names))
    assert files.keys() & set(uses.static_order()) > {"modelviz.api", "modelviz.ir.graph"}


# Released programs rely on all that follows. Add to it; never take away.


@pytest.mark.parametrize(
    ("name", "parameters"),
    {
        "trace": "model args kwargs",
        "probe": "model args kwargs",
        "spec": "text",
        "load": "path",
        "diff": "old new",
        "intercept": "interceptor",
        "group": "target names name",
        "to_dot": "fun",
        "abstract_to_dot": "fun",
        "eval_summary": "f",
        "tabulate": "f columns filters tabulate_kwargs",
    }.items(),
)
def test_functions(name, parameters):
    assert list(inspect.signature(getattr(modelviz, name)).parameters) == parameters.split()


def public(value):
    return {name for name in dir(value) if not name.startswith("_")}


def test_names():
    functions = "trace spec load diff intercept group to_dot abstract_to_dot eval_summary tabulate"
    functions += " probe"
    assert set(modelviz.__all__) == {"Diagram", "ModelvizError", *functions.split()}
    diagram = modelviz.Diagram(Graph("empty"))
    writers = "to_bytes to_svg to_dot to_html to_markdown"
    members = {
        f"graph picture cause view save summary explore {writers}": diagram,
        "rows total to_text to_markdown to_html to_csv to_json": diagram.summary(),
        "changes diagram view save to_bytes to_markdown to_json": modelviz.diff(diagram, diagram),
        "html": diagram.explore(),
    }
    for names, value in members.items():
        assert public(value) == set(names.split())
    options = "depth ops focus expand collapse fold direction title theme color_by"
    assert set(inspect.signature(Options).parameters) >= set(options.split())


MODEL = "--input -i --group --debug --out -o --format"
VIEW = "--depth --focus --expand --collapse --fold --no-fold --direction --title --theme"


@pytest.mark.parametrize(
    ("command", "flags"),
    {
        "render": f"target {MODEL} {VIEW} --ops --color-by --open --watch",
        "run": f"-m --model --step {MODEL} {VIEW}",
        "summary": f"target {MODEL} --depth --focus --fold --no-fold",
        "probe": f"target {MODEL} {VIEW} --color-by --exit-code",
        "diff": f"old new {MODEL} {VIEW} --exit-code",
        "report": "--out -o --baseline --check --config --debug",
    }.items(),
)
def test_flags(command, flags):
    parameters = main.commands[command].params
    assert {flag for p in parameters for flag in p.opts + p.secondary_opts} >= set(flags.split())


def test_the_fields_of_a_graph_compare_equal_to_plain_values():
    graph = modelviz.trace(lambda x: x.sum(0), modelviz.spec("f32[8,10]")).graph
    first, *_, last = graph.items()
    assert (graph.kind, first.kind, last.kind) == ("root", "input", "output")
    assert first.outputs == ("f32[8,10]",)
    assert json.dumps([first.kind, first.outputs]) == '["input", ["f32[8,10]"]]'
    assert pickle.loads(pickle.dumps(graph)) == copy.deepcopy(graph) == graph
    shared = "id title kind order source settings outputs"
    fields = {
        f"{shared} nodes edges subgraphs path type params method inputs repeat remark": graph,
        f"{shared} call call_id part weights flops error": first,
        "source target port operand loop": graph.edges[0],
    }
    for names, record in fields.items():
        assert set(names.split()) <= public(record)


def test_a_spec_has_its_shape_and_dtype():
    spec = modelviz.spec("8x784")
    assert (spec.shape, spec.dtype, repr(spec)) == ((8, 784), "float32", "f32[8,784]")


def test_the_picture_is_a_graph_of_the_visible_boxes():
    diagram = modelviz.trace(lambda x: x.sum(0), modelviz.spec("f32[8,10]"))
    assert isinstance(diagram.picture, Graph)
    assert {node.title for node in diagram.picture.all_nodes()} == {"x", "sum", "output"}
    assert diagram.to_svg().count('<g class="node') == 3
