"""What a legend explains."""

from modelviz.passes.records import Role
from modelviz.view.records import Box, Form, View

_ROLES = {
    Role.EMBEDDING: "embedding",
    Role.CONV: "convolution",
    Role.LINEAR: "linear",
    Role.ATTENTION: "attention",
    Role.RECURRENT: "recurrent",
    Role.NORM: "normalization",
    Role.ACTIVATION: "activation",
    Role.POOL: "pooling or selection",
    Role.RANDOM: "random",
    Role.COLLECTIVE: "between devices",
    Role.MODULE: "block",
}
_FORMS = {Form.SUM: "sum", Form.PRODUCT: "product", Form.STUB: "constant, or drawn elsewhere"}


def legend_of(view: View) -> list[tuple[Box, str]]:
    """A blank sample of each colour and sign that the figure uses, with its meaning."""
    boxes = [box for box in view.boxes() if not box.touch.color]
    roles = {box.role for box in boxes if box.heat is None and not box.tone}
    forms = {box.form for box in boxes}
    return [
        *((Box("", "", role=role), text) for role, text in _ROLES.items() if role in roles),
        *(
            (Box("", "", (), Role.DATA, form), text)
            for form, text in _FORMS.items()
            if form in forms
        ),
    ]
