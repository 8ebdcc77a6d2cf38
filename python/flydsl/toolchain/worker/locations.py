"""Source lines, for diagnostics and for line tables."""

from __future__ import annotations

from flydsl._mlir import ir
from flydsl.toolchain.worker.building import body

Place = tuple[str, int]
Diagnostic = tuple[Place | None, str]

# The provider adds these after every failure.
ECHOES = (
    "failed linking in user object",
    "failed to serialize executable",
    "iree-lld execute fail",
    "failed to translate the MLIR LLVM dialect",
)

SUBPROGRAM = """#llvm.di_subprogram<id = distinct[1]<>, name = %s,
  file = <"lines" in "">, scope = #llvm.di_file<"lines" in "">,
  compileUnit = <id = distinct[0]<>, sourceLanguage = DW_LANG_C, file = <"lines" in "">, isOptimized = true,
    emissionKind = LineTablesOnly>,
  subprogramFlags = "Definition|Optimized", type = <>>"""


def place(location: ir.Location) -> Place | None:
    """Return the innermost file and line of a location. A position in the module's own text is not one."""
    if isinstance(location, ir.FileLineColLoc):
        return None if location.filename == "-" else (location.filename, location.start_line)
    if isinstance(location, ir.CallSiteLoc):
        return place(location.callee) or place(location.caller)
    if isinstance(location, ir.NameLoc):
        return place(location.child_loc)
    if isinstance(location, ir.FusedLoc):
        return next(filter(None, map(place, location.locations)), None)
    return None


def describe(diagnostic: ir.Diagnostic | ir.DiagnosticInfo) -> Diagnostic:
    """Return a diagnostic's source line and its text."""
    # The locations in an `MLIRError` come without their class.
    location, message = ir.Location.from_attr(diagnostic.location.attr), diagnostic.message
    if isinstance(location, ir.FileLineColLoc) and location.filename == "-" and not message.startswith(ECHOES):
        message = f"{message} (line {location.start_line} of the MLIR)"
    return place(location), message


def worth_showing(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Leave out repetitions, and the provider's echoes."""
    return [diagnostic for diagnostic in dict.fromkeys(diagnostics) if not diagnostic[1].startswith(ECHOES)]


def number_lines(module: ir.Operation) -> tuple[Place, ...]:
    """Make LLVM emit a line table that holds, for each (file, line), its index in the returned table."""
    numbers: dict[Place, int] = {("", 0): 0}
    renamed: dict[ir.Attribute, ir.Location] = {}

    def renumber(operation: ir.Operation) -> ir.WalkResult:
        key = operation.location.attr
        if key not in renamed:
            number = numbers.setdefault(place(operation.location) or ("", 0), len(numbers))
            renamed[key] = ir.Location.file("lines", number, 0)
        operation.location = renamed[key]
        return ir.WalkResult.ADVANCE

    for symbol in body(module):
        if symbol.operation.name == "llvm.func" and len(symbol.regions[0].blocks):
            symbol.operation.walk(renumber, ir.WalkOrder.PRE_ORDER)
            subprogram = ir.Attribute.parse(SUBPROGRAM % symbol.attributes["sym_name"])
            symbol.operation.location = ir.Location.fused([symbol.location], metadata=subprogram)
    return tuple(numbers)
