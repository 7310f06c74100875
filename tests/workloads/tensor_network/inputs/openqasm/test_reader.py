"""OpenQASM files against Qiskit's state vector, and the files that are refused."""

import math

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator, Pauli, Statevector

from tests.workloads.tensor_network.cases import state_vector
from workloads.errors import BadInput
from workloads.tensor_network.inputs.openqasm import interpreter
from workloads.tensor_network.inputs.openqasm.reader import read_qasm
from workloads.tensor_network.library import contract, network

V2 = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[2];\ncreg c[2];\n'
V3 = 'OPENQASM 3.0;\ninclude "stdgates.inc";\nqubit[2] q;\nbit[2] c;\n'
LEGACY = {gate.name: gate for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if gate.name not in ("delay", "u0")}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qasm")

    def write(text, name="c.qasm"):
        (folder / name).write_bytes(text.encode())
        return folder / name

    return write


def qiskits_state(circuit):
    return Statevector(circuit).reverse_qargs().data


def assert_state(file, wanted):
    np.testing.assert_allclose(state_vector(read_qasm(file)), wanted, atol=1e-12)


def amplitude(file, bitstring=None):
    return contract(network(file, bitstring=bitstring), device="cpu", path_seconds=0)


@st.composite
def programs(draw):
    """A program on five qubits in two registers, and the Qiskit circuit that it means.

    Its own gates take the names of standard ones, and in version 3 its calls have modifiers.
    """
    version = draw(st.sampled_from([2, 3]))
    names = draw(st.permutations(sorted(LEGACY)))
    own_names, standard_names = names[:3], names[3:]
    # Each gate's angles, qubits, and the function from its angles to its matrix.
    gates = {name: (LEGACY[name].num_params, LEGACY[name].num_qubits, LEGACY[name].constructor) for name in names[3:]}

    def calls(operands, parameter):
        lines, steps = [], []
        for _ in range(draw(st.integers(1, 4))):
            preferred = [name for name in own_names if name in gates] * 10 + standard_names
            name = draw(st.sampled_from([name for name in preferred if gates[name][1] <= len(operands)]))
            count, width, make = gates[name]
            offsets = [draw(st.integers(-70, 70)) / 10 for _ in range(count)]
            modifiers = ["", "inv @ ", "pow(2) @ "] + (["ctrl @ ", "negctrl @ "] if width < len(operands) else [])
            modifier = draw(st.sampled_from(modifiers)) if version == 3 else ""
            qubits = draw(st.permutations(range(len(operands))))[: width + ("ctrl" in modifier)]
            angles = ", ".join(f"{offset} - {parameter} / 2" for offset in offsets)
            lines.append(f"{modifier}{name}({angles}) {', '.join(operands[qubit] for qubit in qubits)};")
            steps.append((make, offsets, modifier, qubits))

        def circuit(value):
            result = QuantumCircuit(len(operands))
            for make, offsets, modifier, qubits in steps:
                matrix = Operator(make(*(offset - value / 2 for offset in offsets))).data
                identity, (off, on) = np.eye(len(matrix)), (np.diag([1, 0]), np.diag([0, 1]))
                matrix = {
                    "": matrix,
                    "inv @ ": np.linalg.inv(matrix),
                    "pow(2) @ ": matrix @ matrix,
                    "ctrl @ ": np.kron(matrix, on) + np.kron(identity, off),
                    "negctrl @ ": np.kron(matrix, off) + np.kron(identity, on),
                }[modifier]
                result.unitary(matrix, qubits)
            return result

        return "\n".join(lines), circuit

    text = {
        2: 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg p[2];\nqreg h[3];\n',
        3: 'OPENQASM 3;\ninclude "stdgates.inc";\nqubit[2] p;\nqubit[3] h;\n',
    }[version]
    for name in own_names:
        operands = ["x", "y", "z"][: draw(st.integers(1, 3))]
        body, circuit = calls(operands, "t")
        text += f"gate {name}(t) {', '.join(operands)} {{\n{body}\n}}\n"
        gates[name] = (1, len(operands), circuit)
    body, circuit = calls(["p[0]", "p[1]", "h[0]", "h[1]", "h[2]"], "pi")
    start = QuantumCircuit(5)
    start.u(1, 2, 3, [0, 1])
    start.u(2, 1, 4, [2, 3, 4])
    return f"{text}U(1, 2, 3) p;\nU(2, 1, 4) h;\n{body}\n", start.compose(circuit(math.pi))


@settings(max_examples=20)
@given(programs(), st.integers(0, 31))
def test_a_program_gives_qiskits_state_vector(written, program, number):
    text, circuit = program
    file, wanted = written(text), qiskits_state(circuit)
    assert_state(file, wanted)
    assert amplitude(file, f"{number:05b}") == pytest.approx(wanted[number], abs=1e-12)


@pytest.mark.parametrize("name", LEGACY)
def test_each_standard_gate_is_qiskits(written, name):
    angles = ", ".join(["0.3", "-1.1", "2^-1", "ln(2)"][: LEGACY[name].num_params])
    qubits = ", ".join(f"r[{qubit}]" for qubit in [3, 0, 4, 2, 1][: LEGACY[name].num_qubits])
    start = "".join(f"u3({qubit + 1}/2, {qubit}, 2) r[{qubit}];\n" for qubit in range(5))
    text = f'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg r[5];\n{start}{name}({angles}) {qubits};\n'
    assert_state(written(text), qiskits_state(qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)))


@pytest.mark.parametrize("exporter", [qasm2, qasm3])
@pytest.mark.parametrize("seed", range(6))
def test_qiskits_exports_give_its_state_vector_but_for_the_phase_that_they_drop(written, exporter, seed):
    circuit = random_circuit(5, 6, max_operands=4, seed=seed)
    wanted = qiskits_state(circuit)
    circuit.delay(8, 0)
    circuit.measure_all()
    found = state_vector(read_qasm(written(exporter.dumps(circuit))))
    np.testing.assert_allclose(found, wanted * np.exp(1j * np.angle(np.vdot(wanted, found))), atol=1e-10)


def test_qiskits_export_of_a_loop_and_a_global_phase(written):
    circuit, unrolled = QuantumCircuit(1), QuantumCircuit(1, global_phase=0.3)
    circuit.append(library.GlobalPhaseGate(0.3), [])
    with circuit.for_loop(range(1, 6, 2)) as angle:
        circuit.rx(angle, 0)
    unrolled.rx(1 + 3 + 5, 0)
    assert_state(written(qasm3.dumps(circuit)), qiskits_state(unrolled))


def test_qiskits_export_of_delays_of_several_lengths(written):
    circuit = random_circuit(3, 3, seed=1)
    wanted = qiskits_state(circuit)
    circuit.measure_all()
    for qubit in range(3):
        circuit.delay(16 * (qubit + 1), qubit)
    assert abs(np.vdot(wanted, state_vector(read_qasm(written(qasm2.dumps(circuit)))))) == pytest.approx(1)


@pytest.mark.parametrize(
    ("exporter", "method"), [(qasm2, "initialize"), (qasm2, "prepare_state"), (qasm3, "prepare_state")]
)
def test_qiskits_export_of_a_prepared_state_and_a_pauli_string(written, exporter, method):
    circuit = QuantumCircuit(3)
    circuit.h(2)
    getattr(circuit, method)(np.array([0.5 - 0.5j, 1e-9j, -0.1, 0.7j]), [1, 0])
    circuit.pauli("XZY", [0, 1, 2])
    found = state_vector(read_qasm(written(exporter.dumps(circuit))))
    assert abs(np.vdot(qiskits_state(circuit), found)) == pytest.approx(1)


def test_quantinuums_gates_are_the_rotations_that_they_name(written):
    def turn(**angles):
        return scipy.linalg.expm(-0.5j * sum(angle * Pauli(name).to_matrix() for name, angle in angles.items()))

    text = V2.replace("qelib1", "hqslib1") + "U1q(0.7, 0.2) q[0]; ry(1) q[1]; ZZ q[0], q[1]; Rz(0.4) q[1];\n"
    text += "order2 q[0], q[1]; sleep(1) q; RZZ(0.9) q[1], q[0]; Rxxyyzz(0.1, 0.5, 1.3) q[0], q[1];\n"
    text += "cs q[0], q[1]; csdg q[1], q[0]; csdg q[0], q[1];\nmeasure q -> c;\n"
    steps = [turn(XI=0.7 * math.cos(0.2), YI=0.7 * math.sin(0.2)), turn(IY=1), turn(ZZ=math.pi / 2), turn(IZ=0.4)]
    steps += [turn(ZZ=0.9), turn(XX=0.1, YY=0.5, ZZ=1.3), np.diag([1, 1, 1, -1j])]
    assert_state(written(text), np.linalg.multi_dot(steps[::-1])[:, 0])


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        # A file's own names.
        (V2 + "gate rzz(t) a, b { rx(2*t) b; }\nrzz(0.4) q[0], q[1];", "rx(0.8) q[1];"),
        (V2 + "gate cu a { x a; }\ncu q[0];", "x q[0];"),
        (V2 + "gate delay(t) a { rx(t) a; }\ndelay(1) q[0];", "rx(1) q[0];"),
        (V2 + "gate ctrl(angle, pi) in { rx(angle - pi) in; }\nctrl(3, 1) q[0];", "rx(2) q[0];"),
        (V3 + "gate h a { y a; }\nh q[1];", "y q[1];"),
        (V3 + "const float tau = 0.5;\nrx(tau) q[1];", "rx(0.5) q[1];"),
        ('gate RZZ(t) a, b { x a; }\ninclude "hqslib1.inc";\nqreg q[2];\nRZZ(1) q[0], q[1];', "x q[0];"),
        ("qreg x[1];\nqreg input[1];\ncreg s[1];\nx x[0];\nh input;\nmeasure x -> s;", "x q[0]; h q[1];"),
        (V2 + "opaque sx a;\nsx q[0];", "sx q[0];"),
        # What leaves the amplitudes as they are.
        (V2 + "barrier q; id q[1]; h q[0]; reset q[1]; reset q[1]; cx q[0], q[1];", "h q[0]; cx q[0], q[1];"),
        (V2 + "measure q -> c; reset q; h q;", "h q;"),
        (V2 + "opaque delay(t) a;\nh q; measure q -> c; delay(9) q; barrier q; id q; measure q[0] -> c[1];", "h q;"),
        (V3 + "stretch s;\nreset q; h q; c = measure q; delay[10ns] q; delay[s] q[0]; barrier; c[0] = 1;", "h q;"),
        (V3 + "input float unused;\npragma a b\n@note\nh q;\nbit b = measure q[0];\nmeasure q[1];", "h q;"),
        # Version 2 as Qiskit accepts it.
        (V2 + "creg e[0]; qreg f[0];;\ngate g() a { ; rx(+1/2) a; };\ng q[0]; h f;", "rx(0.5) q[0];"),
        (V2 + "rx(-2^2 + 2^3^0 * 1e+0) q[0];", "rx(-2) q[0];"),
        # Version 3.
        ("h $1; cx $1, $0;", "h q[1]; cx q[1], q[0];"),
        ("qubit a; /* x a;\n */ qubit b;\nphase(π) a; h b; cphase(τ/4) a, b;", "h q[1];"),
        (V3 + "const int n = 5;\nfor int i in [n/2:-1:1] { rx(i) q[i % 2]; }", "rx(2) q[0]; rx(1) q[1];"),
        (V3 + "for int i in [1:3]\n\nrx(0.5) q[0];\ninv @\nry(1) q[1];\n", "rx(1.5) q[0]; ry(-1) q[1];"),
        (V3 + "for float a in {0.5, 1} { let one = q[-1]; box { ry(a) one; } }", "ry(1.5) q[1];"),
        (V3 + "let r = q[1] ++ q[{0}];\nx r[0:0]; h r[1:-1:0][0];", "x q[1]; h q[0];"),
        (V3 + "h q; ctrl @ gphase(0.3) q[1]; gphase(-0.2);", "h q; p(-0.1) q[1]; rz(0.4) q[1];"),
        (V3 + "h q; pow(0.5) @ z q[0]; inv @ pow(0.5) @ x q[1];", "h q; s q[0]; sxdg q[1];"),
        (V3 + "gate g(k, u) a { pow(k) @ z a; }\ngate f(u, k) a { g(k, u) a; }\nh q; f(1, 0.5) q[0];", "h q; s q[0];"),
        (V3 + "h q; pow(0.5) @ inv @ z q[0];", "h q; s q[0];"),
        (V3 + "gate g a { h a; t a; }\npow(-2) @ g q[0]; pow(0) @ g q[1];", "tdg q[0]; h q[0]; tdg q[0]; h q[0];"),
    ],
    ids=lambda text: text.removeprefix(V2).removeprefix(V3)[:30],
)
def test_a_program_means_what_its_plain_form_means_to_qiskit(written, text, plain):
    circuit = qasm2.loads(V2 + plain, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    assert_state(written(text), qiskits_state(circuit))


@pytest.mark.parametrize("header", [V2, V3])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(written, header, line_end):
    text = f'\ufeff// a title\n\n{header}\n// reset q; "{{\n\th\xa0 q ;'
    assert amplitude(written(text.replace("\n", line_end))) == pytest.approx(0.5)


def test_an_included_file_defines_gates_and_is_blamed_for_its_own_faults(written):
    written("// mine\ngate swap a, b { x b; }\n", "mine.inc")
    file = written(V2 + 'include "mine.inc";\nswap q[0], q[1];')
    assert_state(file, [0, 1, 0, 0])
    written("\ngate g a { foo a; }", "mine.inc")
    with pytest.raises(BadInput, match=r"mine\.inc line 2: 'foo'"):
        read_qasm(file)


def test_a_long_file_keeps_its_gates_and_line_numbers(written):
    text = V2 + "gate g a {\n" + "rx(0.001) a;\n" * 1200 + "}\n" + "rx(0.001)\nq[0];\n" * 700 + "g q[0];\n"
    assert_state(written(text), [math.cos(0.95), 0, -1j * math.sin(0.95), 0])
    with pytest.raises(BadInput, match="line 2608: 'foo'"):
        read_qasm(written(text + "foo q;"))


def nested(levels, innermost, calls):
    definitions = "".join(f"gate g{level + 1} a {{ {f'g{level} a; ' * calls}}}\n" for level in range(levels - 1))
    return f"gate g0 a {{ {innermost} }}\n{definitions}g{levels - 1} q[0];\n"


def test_definitions_may_nest_to_the_limit(written):
    assert_state(written(V2 + nested(200, "x a;", 1)), [0, 0, 1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (V2 + nested(60, "h a;", 2), "line 65: .*500,000 gates"),
        (V3 + nested(60, "barrier a;", 2), "line 65: .*5,000,000 statements"),
        (V2 + nested(60, "", 2), "line 65: .*5,000,000 statements"),
        (V2 + nested(19, "h a;", 2) + "g18 q[1];", "line 25: .*500,000 gates"),
        (V2 + nested(201, "h a;", 1), "line 205: .*more than 200 deep"),
        (V2 + "h q;" * 500_001, "500,000 gates"),
        (V3 + "gate g a { x a; }\npow(1e12) @ g q[0];", "line 6: .*500,000 gates"),
        (V3 + "for int i in [0:999] { for int j in [0:999] { x q; } }", "line 5: .*500,000 iterations"),
        (V3 + "for int i in [0:10**30] { }", "line 5: .*500,000 iterations"),
        ("qreg q[99999999999];", "line 1: .*limit is 100,000"),
        ("x $99999999999;", "line 1: .*limit is 100,000"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_circuit_past_a_limit_is_refused_before_anything_is_expanded(written, monkeypatch, text, message):
    monkeypatch.delattr(interpreter, "expand")
    with pytest.raises(BadInput, match=f"c.qasm .*{message}"):
        read_qasm(written(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (V2 + "h q;\nreset q[0];\n", "line 6: `reset`"),
        (V2 + "gate g a { x a; }\ng q[1];\nmeasure q -> c;\nreset q;\n", "line 8: `reset` of qubit 1"),
        (
            V2 + "gate g a, b { reset b; }\ngate f a, b { g b, a; }\nx q[1];\nf q[1], q[0];",
            "line 8: `reset` of qubit 1",
        ),
        (V2 + "gate g a {\nh a;\nreset a;\n}", "line 7: `reset` after a gate"),
        (V3 + "gate g a { reset a; x a; }\npow(2) @ g q[0];", "line 6: 'g' resets a qubit"),
        (V3 + "for int i in [0:1] { reset q; x q; }", "line 5: `reset` of qubit 0"),
        (V2 + "gate g(t) a { rx(t) a; }\ng(0.5j) q;", "line 6: .*not arithmetic on real numbers"),
        (V2 + "h q;\n\nif (c == 1) x q[0];\n", "line 7: `if`"),
        (V2 + "measure q[1] -> c[1];\nh q;\n", "line 5: qubit 1 is measured here"),
        (V3 + "for int i in [0:1] {\nh q;\nc = measure q;\n}", "line 7: qubit 0 is measured here"),
        (V2 + "h q;\nfoo q[0];\n", "line 6: 'foo'"),
        (V2 + "U1q(1, 2) q[0];\n", 'line 5: .*include "hqslib1.inc"'),
        (V2 + "opaque foo a;\nfoo q[0];\n", "line 6: the gate 'foo' is opaque"),
        (V2 + "opaque cu a;\ncu q[0];\n", "line 6: the gate 'cu' is opaque"),
        (V2 + "sx q;\ngate sx a { x a; }\n", "line 6: the gate 'sx' is used before it is defined"),
        (V2 + "gate g a { }\ngate g a { x a; }\n", "line 6: the gate 'g' is already defined"),
        (V2 + "gate g a {\ng a;\n}\n", "line 6: 'g' is not a defined gate"),
        (V2 + "gate g a { x q[0]; }\n", "line 5: .*only on its gate's own qubits"),
        (V2 + "gate g a, a { }\n", "line 5: .*same name"),
        (V2 + "gate g(t) a { rx(1/t) a; }\ng(0) q;\n", "line 6: `1 / t` cannot be worked out"),
        (V2 + "rx(1e999) q;\n", "line 5: .*not finite"),
        (V2 + "rx(0,5) q;\n", "line 5: 'rx' takes 1 angle"),
        (V2 + "x q[0];\nrx(1 2) q[0];\n", "line 6: expected '\\)'"),
        (V2 + "rx(PI) q;\n", "line 5: 'PI' is not defined; did you mean 'pi'"),
        (V2 + "cx q[0];\n", "line 5: 'cx' takes 2 qubit"),
        (V2 + "cx q[0], q;\n", "line 5: .*same qubit twice"),
        (V2 + "qreg r[3];\ncx q, r;\n", "line 6: .*different sizes"),
        (V2 + "x q[2];\n", "line 5: index 2 is outside"),
        (V2 + "x q[-1];\n", "line 5: index -1 is outside"),
        (V2 + "x in[0];\n", "line 5: 'in' is not a register"),
        (V2 + "qreg c[1];\n", "line 5: 'c' is already declared"),
        (V2 + "measure q -> c[0];\n", "line 5: 2 qubit.*1 bit"),
        (V2 + "h q;\ncx q[0],", "line 6: .*cut short"),
        (V2 + "h q\nh q;", "line 6: expected ';'"),
        (V2 + "h;", "line 5: expected a gate and its qubits"),
        (V2 + "/* h q;", "line 5: .*never closed"),
        (V2 + 'include "absent.inc";', "line 5: .*absent.inc does not exist"),
        ('include "c.qasm";', "line 1: .*include itself"),
        (V2 + f"rx({'(' * 5000}1{')' * 5000}) q;", "nested too deeply"),
        (V2 + f"rx({'1+' * 5000}1) q;", "line 5: .*nested too deeply"),
        (V2 + f"rx({'1' * 5000}) q;", "too many digits"),
        ("", "declares no qubits"),
        ("\nOPENQASM 4.0;", "line 2: OpenQASM 4.0 is not known"),
        (V3 + "input float[64] theta;\nrx(theta) q;", "line 6: 'theta' has no value.*bind it"),
        (V3 + "rx(1/2 * pi) q;", "line 5: 1/2 divides integers.*1.0/2"),
        (V3 + "rx(2^3) q;", r"line 5: `2 \^ 3` is not arithmetic"),
        (V3 + "rx(9**9**9) q;", "line 5: .*cannot be worked out"),
        (V3 + "float a = 1;\na += 1;\nrx(a) q;", "line 6: an assignment"),
        (V3 + "while (true) { }", "line 5: `while`"),
        (V3 + "def f(qubit a) { }", "line 5: `def`"),
        (V3 + "x $0;", "line 5: .*mixes declared qubits"),
        (V3 + "gate g a { x a; }\npow(0.5) @ g q;", "line 6: .*whole power"),
        ("ctrl(8) @ x $0, $1, $2, $3, $4, $5, $6, $7, $8;", "line 1: .*9 qubits with its controls"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_bad_file_is_refused_with_its_line(written, text, message):
    with pytest.raises(BadInput, match=f"c.qasm .*{message}"):
        read_qasm(written(text))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("own_gate", 0.921061),
        ("own_name", 0.926777 + 0.176777j),
        ("version3", 0.707107),
        ("quantinuum", 0.653281 - 0.270598j),
        ("after_measure", 0.5),
        ("leading_reset", 0.707107),
    ],
)
def test_reference_faults(reference_data, name, wanted):
    assert amplitude(reference_data / "faults" / f"{name}.qasm") == pytest.approx(wanted, abs=1e-6)
