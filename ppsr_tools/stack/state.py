"""The ports and secrets that a home keeps from one start to the next."""

import secrets
from pathlib import Path

import msgspec

from ppsr_tools.stack import ports
from ppsr_tools.stack.errors import StackError
from ppsr_tools.stack.files import write_private
from ppsr_tools.stack.parties import OWN_SECRETS, Party, parties_with

ADMIN_USER = "admin"


def new_secret() -> str:
    return secrets.token_hex(32)


class Server(msgspec.Struct):
    port: int = 0
    password: str = msgspec.field(default_factory=new_secret)


class PartyState(msgspec.Struct):
    own_secrets: dict[str, str]
    web_port: int = 0
    redis: Server = msgspec.field(default_factory=Server)
    database_password: str = msgspec.field(default_factory=new_secret)
    admin_password: str = msgspec.field(default_factory=lambda: secrets.token_hex(12))
    api_key: str | None = None

    @property
    def url(self) -> str:
        return f"http://{ports.LOOPBACK}:{self.web_port}"


class State(msgspec.Struct):
    postgres: Server = msgspec.field(default_factory=Server)
    parties: dict[str, PartyState] = {}
    # The federation: how many members it has, what they share, and which have been joined.
    members: int = 0
    features: str = ""
    joined: set[str] = set()

    @property
    def wanted_parties(self) -> dict[str, Party]:
        return parties_with(self.members)

    def save(self, home: Path) -> None:
        write_private(_file(home), msgspec.json.format(msgspec.json.encode(self)).decode())


def read_state(home: Path) -> State | None:
    try:
        return msgspec.json.decode(_file(home).read_bytes(), type=State)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise StackError(f"{_file(home)} is damaged ({error}). Restore it from a copy.") from error


def kept_or_new_state(home: Path) -> State:
    if state := read_state(home):
        return state
    if (home / "postgres").exists():
        raise StackError(
            f"{_file(home)} is missing, and it held the secrets of the data beside it. "
            "Restore it from a copy, or choose another PPSR_HOME."
        )
    return State()


def prepare_state(home: Path) -> State:
    """The kept state, with every party present and every port free."""
    state = kept_or_new_state(home)
    for name in state.wanted_parties:
        if name not in state.parties:
            state.parties[name] = PartyState({key: new_secret() for key in OWN_SECRETS})
    _replace_taken_ports(state)
    state.save(home)
    return state


def _replace_taken_ports(state: State) -> None:
    parties = state.parties.values()
    servers = [state.postgres, *(party.redis for party in parties)]
    spoken_for = {server.port for server in servers} | {party.web_port for party in parties}

    def usable(port: int) -> int:
        if not (port and ports.is_free(port)):
            port = ports.free_port(avoid=spoken_for)
            spoken_for.add(port)
        return port

    for server in servers:
        server.port = usable(server.port)
    for party in parties:
        party.web_port = usable(party.web_port)


def _file(home: Path) -> Path:
    return home / "stack.json"
