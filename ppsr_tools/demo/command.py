"""The options of `ppsr demo`, and the stack that it runs on."""

import argparse
import shutil
import sys
from contextlib import ExitStack

from ppsr.exchange.terms import Method
from ppsr_party.home import home, operator_env_file
from ppsr_tools.demo import federation, newcomer, storefront
from ppsr_tools.demo.client import run
from ppsr_tools.stack import control
from ppsr_tools.stack.parties import RECOMMENDER
from ppsr_tools.stack.state import read_state


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="ppsr demo",
        description="Show a new user's list before and after the encrypted exchange, and open "
        "a shop to click through. "
        "Each run starts afresh in $PPSR_HOME/demo, and leaves the rest of the home alone.",
    )
    parser.add_argument("--exit", action="store_true", help="stop once the result is shown")
    parser.add_argument(
        "--federation", action="store_true", help="instead, four members, one of which cheats"
    )
    parser.add_argument(
        "--method",
        choices=[method.value for method in Method],
        default=Method.STORED_ROWS.value,
        help="direct is the PPSR paper's own protocol (default: %(default)s)",
    )
    options = parser.parse_args(argv)

    demo_home = home() / "demo"
    control.down(demo_home)
    if read_state(demo_home):
        shutil.rmtree(demo_home)
    # Each operator chooses the method: the recommender's here, and the provider's once it is up.
    settings = operator_env_file(demo_home, RECOMMENDER.name)
    for folder in (demo_home, settings.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.write_text(
        f"PPSR_EXCHANGE_METHOD={options.method}\n"
        f"PPSR_PUBLIC_ATTRIBUTES={storefront.PUBLIC_ATTRIBUTES}\n"
    )
    members, features, show = None, None, newcomer.show
    if options.federation:
        members, features, show = len(federation.READERS), federation.FEATURES, federation.show
    with control.running_stack(demo_home, members=members, features=features) as status:
        if options.method == Method.DIRECT:
            run(demo_home, "provider", "set-method", RECOMMENDER.name, options.method)
        show(demo_home, status)
        if not options.exit:
            with ExitStack() as extras:
                if not options.federation:
                    shop_url = extras.enter_context(storefront.offered(demo_home, status))
                    print(f"\nTo browse the bookshop yourself, open {shop_url}", flush=True)
                print("Press Ctrl-C to stop.", file=sys.stderr)
                control.wait_for_interrupt(demo_home)
    return 0
