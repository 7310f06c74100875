"""From a file to its statements, parsed by the `openqasm` package, with included files in their places."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import openqasm
from openqasm import ast
from openqasm.lexer import KEYWORDS

from workloads.errors import BadInput
from workloads.support.user_input import read_text
from workloads.tensor_network.inputs.openqasm.standard_gates import LIBRARIES
from workloads.tensor_network.network import MAX_TENSORS

MAX_INCLUDES = 1000
_MAX_INCLUDE_DEPTH = 20
_BATCH_LINES = 1000  # parsed at a time, because a syntax tree takes kilobytes for each statement

# Quoted text is matched first, so that nothing inside it counts.
_QUOTED = r'"[^"\n]*"'
_COMMENT = re.compile(rf"({_QUOTED})|//[^\n]*|/\*.*?(?:\*/|(\Z))", re.DOTALL)
_HEADER = re.compile(r"\s*OPENQASM\s+([0-9.]+)\s*;")
_SIGN_OF_VERSION_3 = re.compile(r"stdgates\.inc|(?:^|;)[ \t]*qubit\s*(?:\[[^\]\n]*\]\s*|\s)\w+\s*;|\$\d", re.MULTILINE)
_NOT_A_GATE = re.compile(r"\b(?:OPENQASM|include|opaque|qreg|creg|qubit|bit|measure|reset|barrier|delay|id)\b")
_IMAGINARY = re.compile(rf"{_QUOTED}|\b(\d+(?:[eE]\d+)?)j\b")
# A line such as `cp(pi/4) q[0], q[1];`, of which exported files almost wholly consist.
_QUBIT = r"(?:[a-z_]\w*\[\d{1,9}\]|\$\d{1,9})"
_PLAIN_CALL = re.compile(rf"\s*([A-Za-z]\w*)(?:\(([-+*/., \w]{{1,200}})\))? ({_QUBIT}(?:, ?{_QUBIT})*);\s*", re.ASCII)

# The parser reserves version 3's keywords in version 2 as well, where `qreg in[2];` is legal. Such a name gets a mark
# that the parser takes for a letter, and that no name of version 2 can hold.
_MARK = "\N{MODIFIER LETTER APOSTROPHE}"
_KEYWORDS_OF_VERSION_2 = {"OPENQASM", "include", "gate", "qreg", "creg", "if", "measure", "reset", "barrier"}
_LATER_KEYWORD = re.compile(rf"{_QUOTED}|\b({'|'.join(sorted(KEYWORDS - _KEYWORDS_OF_VERSION_2))})\b")


class LocatedError(BadInput):
    """A fault whose message already names its file and line."""


@dataclass(frozen=True, slots=True)
class Location:
    """A line of a file."""

    path: Path
    line: int

    def error(self, message: str) -> LocatedError:
        """Returns the error to raise for a fault on this line."""
        return LocatedError(f"{self.path} line {self.line}: {message.replace(_MARK, '')}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this line to the faults raised inside that have none yet."""
        try:
            yield
        except LocatedError:
            raise
        except BadInput as error:
            raise self.error(str(error)) from None
        except RecursionError:
            raise self.error("the statement is nested too deeply; simplify it") from None


@dataclass(frozen=True)
class StatementBatch:
    """Statements that were parsed together. Their spans count lines from the start of the batch."""

    path: Path
    lines_before: int

    def locate(self, statement: ast.Statement) -> Location:
        """Returns the line of the file on which `statement` starts."""
        assert statement.span is not None
        return Location(self.path, self.lines_before + statement.span.start_line)


def unmarked(name: str) -> str:
    """Returns a name as the file spells it."""
    return name.removesuffix(_MARK)


class Source:
    """A program's file and the files that it includes.

    Attributes:
        version: 2 or 3. A file with no header has version 2, unless it uses what only version 3 has.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = _without_comments(path)
        self._includes = 0
        if header := _HEADER.match(self._text):
            if header[1].partition(".")[0] not in ("2", "3"):
                where = Location(path, self._text.count("\n", 0, header.start(1)) + 1)
                raise where.error(f"OpenQASM {header[1]} is not known; write the circuit in version 2 or 3")
            self.version = int(header[1][0])
        else:
            self.version = 3 if _SIGN_OF_VERSION_3.search(self._text) else 2

    def statements(self) -> Iterator[tuple[ast.Statement, StatementBatch]]:
        """Yields the top-level statements in order. The only includes left among them are of built-in libraries."""
        return self._statements(self._path, self._text, 0)

    def _statements(self, path: Path, text: str, depth: int) -> Iterator[tuple[ast.Statement, StatementBatch]]:
        if text.count(";") - len(_NOT_A_GATE.findall(text)) > MAX_TENSORS:
            raise BadInput(f"{path} passes the limit of {MAX_TENSORS:,} gates")
        if header := _HEADER.match(text):
            text = "\n" * header[0].count("\n") + text[header.end() :]
        text = _in_grammar_of_version_3(text) if self.version == 2 else _with_qiskits_global_phase(text)
        text = _with_qiskits_state_preparation(text)
        for lines_before, part in _split(text):
            batch = StatementBatch(path, lines_before)
            for statement in [part] if isinstance(part, ast.GateCall) else self._parse(part, batch):
                if isinstance(statement, ast.Include) and statement.filename not in LIBRARIES:
                    yield from self._included(statement.filename, batch.locate(statement), depth + 1)
                else:
                    yield statement, batch

    def _included(self, name: str, location: Location, depth: int) -> Iterator[tuple[ast.Statement, StatementBatch]]:
        self._includes += 1
        if depth > _MAX_INCLUDE_DEPTH:
            raise location.error(f"files are included more than {_MAX_INCLUDE_DEPTH} deep; does {name} include itself?")
        if self._includes > MAX_INCLUDES:
            raise location.error(f"the program passes the limit of {MAX_INCLUDES:,} includes")
        path = self._path.parent / name
        with location.blamed():
            text = _without_comments(path)
        return self._statements(path, text, depth)

    def _parse(self, text: str, batch: StatementBatch) -> list[ast.Statement]:
        try:
            return openqasm.parse(f"OPENQASM {self.version}.0; {text}").statements
        except openqasm.QasmError as error:
            message, line = error.message, error.line or 1
            if line > text.count("\n") and not text.endswith((";", "}")):
                message += "; is the file cut short?"
            raise Location(batch.path, batch.lines_before + line).error(message) from None
        except RecursionError:
            raise BadInput(f"{batch.path} has an expression or a block nested too deeply; simplify it") from None
        except ValueError:  # Python converts integers of a few thousand digits at most.
            raise BadInput(f"{batch.path} has a number with too many digits") from None


def _without_comments(path: Path) -> str:
    """Returns the file's text with every line where it was."""
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # as in circuits copied from web pages

    def blank(found: re.Match[str]) -> str:
        quoted, unclosed = found.groups()
        if unclosed is not None:
            where = Location(path, text.count("\n", 0, found.start()) + 1)
            raise where.error("the comment is never closed; is the file cut short?")
        return quoted or " " + "\n" * found[0].count("\n")

    return _COMMENT.sub(blank, text).rstrip()


def _in_grammar_of_version_3(text: str) -> str:
    """Respells what Qiskit accepts in version 2 and the parser does not, keeping every line where it was."""
    text = _LATER_KEYWORD.sub(lambda found: found[0] + _MARK if found[1] else found[0], text)
    text = re.sub(r"(?:\A|(?<=[;{}]))[\s;]+", lambda found: found[0].replace(";", ""), text)  # empty statements
    text = re.sub(r"(?<=[-+*/^(,])(\s*)\+", r"\1", text)  # the unary plus
    text = re.sub(r"\bqreg(\s+\w+) *\[ *0 *\]", r"qubit[0]\1", text)  # empty registers
    return re.sub(r"\bcreg(\s+\w+) *\[ *0 *\]", r"bit[0]\1", text)


def _with_qiskits_global_phase(text: str) -> str:
    """Respells Qiskit's GlobalPhaseGate as `gphase`. It is exported as a gate on no qubits, which is illegal."""
    definition = re.search(r"\bgate global_phase\(\w+\) \{\s*\}", text)
    if definition is None:
        return text
    text = text.replace(definition[0], "\n" * definition[0].count("\n"))
    return re.sub(r"\bglobal_phase\(", "gphase(", text)


def _with_qiskits_state_preparation(text: str) -> str:
    """Respells what Qiskit exports for `initialize`: Python's complex numbers, and resets inside a definition."""
    if re.search(r"\dj\b", text):
        text = _IMAGINARY.sub(lambda found: f"{found[1]}im" if found[1] else found[0], text)
    if "reset" in text:  # with the mark, the parser takes it for a gate
        text = re.sub(r"\{[^{}]*\}", lambda block: re.sub(r"\breset\b", f"reset{_MARK}", block[0]), text)
    return text


def _split(text: str) -> Iterator[tuple[int, str | ast.GateCall]]:
    """Cuts the text between top-level statements. Yields each part after the number of lines before it.

    A part is either a plain call, which is ready to run, or lines that are still to be parsed.
    """
    lines = text.split("\n")
    start = open_braces = 0
    is_between_statements = True
    for number, line in enumerate(lines):
        call = _plain_call(line) if is_between_statements else None
        if call is not None or (is_between_statements and number - start >= _BATCH_LINES):
            if start < number:
                yield start, "\n".join(lines[start:number])
            start = number
        if call is not None:
            yield number, call
            start = number + 1
        elif line.strip():
            open_braces += line.count("{") - line.count("}")
            is_between_statements = open_braces == 0 and line.rstrip().endswith(";")
    yield start, "\n".join(lines[start:])


@functools.lru_cache(maxsize=4096)
def _plain_call(line: str) -> ast.GateCall | None:
    """Returns the statement of a line that only applies a gate to single qubits, and None for any other line.

    Its operands and most of its angles have been seen before, so this is several times quicker than the parser.
    """
    found = _PLAIN_CALL.fullmatch(line)
    if found is None or found[1] in KEYWORDS or found[1] == "opaque":
        return None
    name, angles, qubits = found.groups()
    try:
        arguments = [_expression(angle) for angle in angles.split(",")] if angles else []
    except openqasm.QasmError:
        return None
    operands = [_operand(qubit.strip()) for qubit in qubits.split(",")]
    return ast.GateCall([], ast.Identifier(name), arguments, operands, span=ast.Span(1, 0, 1, len(line)))


_expression = functools.lru_cache(maxsize=4096)(openqasm.parse_expression)


@functools.lru_cache(maxsize=4096)
def _operand(text: str) -> ast.Operand:
    if text.startswith("$"):
        return ast.HardwareQubit(int(text[1:]))
    register, index = text.removesuffix("]").split("[")
    return ast.IndexedIdentifier(ast.Identifier(register), [[ast.IntegerLiteral(int(index))]])
