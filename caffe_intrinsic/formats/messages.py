"""Protobuf message classes from a short table, so that no protoc is needed.

A field is `name number type`, with `type[]` for a list and `=value` for a default. An enum lists
its values from 0, with `-` for a gap.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any  # the classes are generated at run time, so their fields have no static types


def build_message_factory(
    package: str,
    messages: Mapping[str, str],
    enums: Mapping[str, str],
    packed: Collection[str] = (),
) -> Callable[..., Message]:
    """Build a function that constructs messages, as in `factory("NetParameter", name="net")`.

    Repeated fields of the messages named in `packed` use packed encoding.
    """
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package)
    field_descriptor = descriptor_pb2.FieldDescriptorProto
    for name, values in enums.items():
        # Each enum gets a scope of its own, as two may have a value of the same name.
        enum = file.message_type.add(name=name).enum_type.add(name=name)
        for number, value in enumerate(values.split()):
            if value != "-":
                enum.value.add(name=value, number=number)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field_name, tag, declaration in map(str.split, fields.split(",")):
            type_name, _, default = declaration.removesuffix("[]").partition("=")
            field = message.field.add(name=field_name, number=int(tag))
            field.label = (
                field_descriptor.LABEL_REPEATED
                if declaration.endswith("[]")
                else field_descriptor.LABEL_OPTIONAL
            )
            if type_name in enums:
                field.type = field_descriptor.TYPE_ENUM
                field.type_name = f".{package}.{type_name}.{type_name}"
            elif type_name in messages:
                field.type = field_descriptor.TYPE_MESSAGE
                field.type_name = f".{package}.{type_name}"
            else:
                field.type = getattr(field_descriptor, f"TYPE_{type_name.upper()}")
            if default:
                field.default_value = default
            if name in packed and declaration.endswith("[]"):
                field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return lambda type_name, /, **fields: message_factory.GetMessageClass(
        pool.FindMessageTypeByName(f"{package}.{type_name}")
    )(**fields)
