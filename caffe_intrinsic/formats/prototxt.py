"""Parses and formats Caffe nets and solvers in protobuf text format."""

import re
from pathlib import Path

from google.protobuf import text_format

from ..errors import IntrinsicError, prefix_errors
from .schema import Message, new_message
from .upgrade import upgrade_net, upgrade_solver


def read_text(path: Path) -> str:
    # Caffe reads bytes, so a comment may be in any encoding.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise IntrinsicError(f"{path} is binary or UTF-16; a prototxt is plain text, in UTF-8")
    return text


def parse_message(text: str, message_type: str, origin: object, strict: bool = True) -> Message:
    """Parse a net or a solver, and upgrade deprecated fields. `origin` prefixes error messages.

    Without `strict`, unknown fields, such as those of a Caffe fork, are ignored.
    """
    message = new_message(message_type)
    try:
        text_format.Parse(text, message, allow_unknown_field=not strict)
    except text_format.ParseError as error:
        raise IntrinsicError(f"{origin}: {_format_parse_error(str(error), message)}") from None
    with prefix_errors(origin):
        (upgrade_solver if message_type == "SolverParameter" else upgrade_net)(message)
    return message


def _format_parse_error(error_message: str, partial_message: Message) -> str:
    line, _, detail = error_message.partition(" : ")
    location = f"line {line.partition(':')[0]}"
    if layers := [*getattr(partial_message, "layer", ()), *getattr(partial_message, "layers", ())]:
        location += f", layer '{layers[-1].name}'"
    if unknown := re.search(r'has no (field|value) named "?(\w+)', detail):
        return f"{location}: the {unknown[1]} '{unknown[2]}' is misspelt, or not in Caffe 1.0"
    return f"{location}: {' '.join(detail.split())[-200:]}"


def read_net(path: Path, strict: bool = True) -> Message:
    return parse_message(read_text(path), "NetParameter", path, strict)


def format_message(message: Message) -> str:
    return text_format.MessageToString(message, as_utf8=True)


def is_active(layer: Message, state: Message) -> bool:
    """Return whether the include and exclude rules of `layer` select it in the NetState `state`."""

    def matches_rule(rule: Message) -> bool:
        return (
            (not rule.HasField("phase") or rule.phase == state.phase)
            and (not rule.HasField("min_level") or state.level >= rule.min_level)
            and (not rule.HasField("max_level") or state.level <= rule.max_level)
            and set(rule.stage) <= set(state.stage)
            and set(rule.not_stage).isdisjoint(state.stage)
        )

    return (
        any(map(matches_rule, layer.include))
        if layer.include
        else not any(map(matches_rule, layer.exclude))
    )


def get_active_layers(net: Message, state: Message) -> list[Message]:
    return [layer for layer in net.layer if is_active(layer, state)]


def build_net_state(net: Message, phase: int, *overrides: Message) -> Message:
    state = new_message("NetState", phase=phase)
    for override in (net.state, *overrides):
        state.MergeFrom(override)
    return state


def localise_solver(solver: str, max_iter: int | None = None) -> str:
    """Set the net of the `solver` text to train_val.prototxt, and `max_iter`; keep comments."""
    solver = re.sub(r"""\b(net|train_net)\s*:\s*(["']).*?\2""", r'\1: "train_val.prototxt"', solver)
    return re.sub(r"\bmax_iter\s*:\s*\d+", f"max_iter: {max_iter}", solver) if max_iter else solver
