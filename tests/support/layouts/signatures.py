"""The script that prints the named parameters of each function that upstream's `expr.primitive` exports."""

import inspect
import json


def named_parameters(function):
    return [
        [parameter.name, parameter.kind.name, parameter.default is parameter.empty or repr(parameter.default)]
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


if __name__ == "__main__":
    from flydsl.expr import primitive

    print(
        json.dumps({name: named_parameters(getattr(primitive, name)) for name in primitive.__all__ if name.islower()})
    )
