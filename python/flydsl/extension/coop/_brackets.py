"""The metaclass of the collectives. Only to a checker of types is it more than `type`: see the stub."""

Brackets = type
