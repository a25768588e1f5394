"""What `--members` and `--features` ask of a home. Its federation can grow, and that is all."""

from importlib.util import find_spec

import msgspec

from ppsr.federation.terms import FederationError, Terms
from ppsr_tools.stack.errors import StackError
from ppsr_tools.stack.parties import MEMBER_NAMES
from ppsr_tools.stack.state import State


def grown(state: State, members: int | None, features: str | None) -> State:
    if members is None and features is None:
        return state
    members = state.members if members is None else members
    if not 2 <= members <= len(MEMBER_NAMES):
        raise StackError(f"--members must be from 2 to {len(MEMBER_NAMES)}.")
    if members < state.members:
        raise StackError(
            f"This home has {state.members} members. "
            "To take one out, run `ppsr member NAME federation leave`."
        )
    if features is None and not state.features:
        raise StackError("Name the user columns that members share, as in --features sex,age.")
    try:
        features = str(Terms.parse(state.features if features is None else features))
    except FederationError as error:
        raise StackError(f"--features: {error}.") from None
    if state.joined and features != state.features:
        raise StackError(
            f"This home's federation shares {state.features}. "
            "For other features, choose another PPSR_HOME."
        )
    if not find_spec("jax"):
        raise StackError("A hub needs jax. Install PPSR with its extra: `ppsr[hub]`.")
    return msgspec.structs.replace(state, members=members, features=features)
