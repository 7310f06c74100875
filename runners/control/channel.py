"""The control channel: pickled messages over a socket, after each end has proved that it knows the team's secret."""

import contextlib
import hmac
import json
import os
import pickle
import socket
import struct
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

# Open MPI hands only variables with this prefix to ranks on other nodes. Other launchers hand on all of them.
TICKET_VARIABLE = "OMPI_AUTOTUNE_TICKET"
HANDSHAKE_SECONDS = 20
LOOPBACK = "127.0.0.1"
_LENGTH = struct.Struct("!Q")
_NONCE_BYTES = 32


@dataclass(frozen=True)
class Ticket:
    """A controller's address and secret. It travels in the environment, which other users cannot read."""

    secret: str
    addresses: Sequence[str]  # the name of a Unix socket, or hosts to try in turn
    port: int | None = None

    @property
    def environment(self) -> dict[str, str]:
        """The variable that hands this ticket to a new process."""
        return {TICKET_VARIABLE: json.dumps(asdict(self)).encode().hex()}

    @classmethod
    def take_from_environment(cls) -> Self:
        """Reads the ticket and removes its variable, so that programs started later do not get the secret."""
        return cls(**json.loads(bytes.fromhex(os.environ.pop(TICKET_VARIABLE))))


class Channel:
    """Length-prefixed pickles over one socket. Its methods raise EOFError or OSError once the other end has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A node that loses power closes nothing; these notice within two minutes.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)

    def authenticate(self, secret: str, controller: bool) -> None:
        """Runs a mutual challenge-response with HMAC-SHA256. Nothing is unpickled before this has passed.

        Each proof includes its sender's role, which defeats a reflection attack.

        Raises:
            ConnectionRefusedError: The other end does not know `secret`.
        """

        def proof(by_controller: bool, nonce: bytes) -> bytes:
            return hmac.digest(secret.encode(), bytes([by_controller]) + nonce, "sha256")

        self.socket.settimeout(HANDSHAKE_SECONDS)
        challenge = os.urandom(_NONCE_BYTES)
        self.socket.sendall(challenge)
        self.socket.sendall(proof(controller, bytes(self._read(_NONCE_BYTES))))
        wanted = proof(not controller, challenge)
        if not hmac.compare_digest(self._read(len(wanted)), wanted):
            raise ConnectionRefusedError("the other end does not know the team's secret")
        self.socket.settimeout(None)

    def send(self, message: object) -> None:
        """Sends one picklable message."""
        data = pickle.dumps(message, protocol=5)
        self.socket.sendall(_LENGTH.pack(len(data)) + data, socket.MSG_NOSIGNAL)

    def receive(self) -> Any:
        """Waits for the next message, and returns it."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def shut_down(self) -> None:
        """Ends the connection for every process and thread that holds it."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def _read(self, count: int) -> bytearray:
        data = bytearray(count)
        rest = memoryview(data)
        while rest:
            if not (received := self.socket.recv_into(rest)):
                raise EOFError
            rest = rest[received:]
        return data


def listen(addresses: Sequence[str] = ()) -> tuple[socket.socket, Ticket]:
    """Opens a server and makes its ticket. It is local, unless given the `addresses` by which other nodes know us."""
    secret = os.urandom(32).hex()
    if addresses:
        server = socket.create_server(("", 0), backlog=socket.SOMAXCONN)
        return server, Ticket(secret, list(addresses), server.getsockname()[1])
    name = f"\0autotune-{os.urandom(8).hex()}"  # an abstract socket leaves no file behind
    server = socket.socket(socket.AF_UNIX)
    server.bind(name)
    server.listen(socket.SOMAXCONN)
    return server, Ticket(secret, [name])


def connect(ticket: Ticket) -> Channel:
    """Returns an authenticated channel through the first address that answers, or raises ConnectionError."""
    refusals = []
    for address in ticket.addresses:
        connection = socket.socket(socket.AF_UNIX if ticket.port is None else socket.AF_INET)
        try:
            connection.settimeout(5)
            connection.connect(address if ticket.port is None else (address, ticket.port))
            channel = Channel(connection)
            channel.authenticate(ticket.secret, controller=False)
            return channel
        except (OSError, EOFError) as error:
            connection.close()
            refusals.append(f"{address!r}: {error!r}")
    raise ConnectionError(f"{socket.gethostname()} cannot reach the controller ({'; '.join(refusals)})")
