"""What an exchange costs on the stack with 10,000 panel members, and with 100,000.

    python benchmarks/exchange_at_scale.py [--scales 1.18 11.8] [--prove] [--homes DIR]

The provider has synthetic.py's whole network. Two things that no exchange depends on are cut short.
Each user keeps five feedback rows. Only a few chunks of the epoch are proved: the other rows
are encrypted here, and written straight into the provider's table. With --prove, a whole upload is
timed too. The homes in DIR are kept, and used again. The exit status is 1 if a figure misses its
target.
"""

import argparse
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import synthetic
from deployment import POLL_SECONDS, Deployment, deployed

from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.sketches import pack

FEEDBACK_EACH, TIMED = 5, 40
MOST_GROWTH = {
    "An exchange's wait": 2,
    "An exchange's CPU time": 2,
    "An upload's CPU time for a member": 1.2,
    "A worker's memory": 1.2,
}
MOST_STORED_BYTES = 1024


def load(stack: Deployment, scale: float, density: float = 1) -> None:
    data = synthetic.generate(scale, density=density)
    rows = data.feedback[np.argsort(data.feedback["user"], kind="stable")]
    places = np.arange(len(rows)) - np.searchsorted(rows["user"], rows["user"])
    with tempfile.TemporaryDirectory() as folder:
        synthetic.write(replace(data, feedback=rows[places < FEEDBACK_EACH]), Path(folder))
        stack.load(Path(folder))


def upload_without_proofs(stack: Deployment) -> None:
    """Takes all but the last waiting chunk from the workers. That one then activates the epoch."""
    stack.start_epoch()
    take = """
        DELETE FROM workers_job WHERE state = 'queued' AND arguments ? 'chunk'
        AND id < (SELECT max(id) FROM workers_job WHERE arguments ? 'chunk') RETURNING arguments
    """
    members = "SELECT position, social_id, row FROM recommender_member"
    while not stack.rows("SELECT 1 FROM recommender_epoch WHERE state <> 'offered'"):
        time.sleep(POLL_SECONDS)
    with stack.databases["recommender"].transaction():
        # With a small panel, the workers may have begun every chunk already.
        if chunks := [arguments for (arguments,) in stack.rows(take)]:
            # The lock on the epoch makes the other chunks' jobs wait until these rows are stored.
            size, numbers = chunks[0]["size"], [each["chunk"] for each in chunks]
            stack.rows("UPDATE recommender_epoch SET uploaded = uploaded + %s", size * len(chunks))
            rows = stack.rows(f"{members} WHERE position / %s = ANY(%s)", size, numbers)
            store(stack, numbers, rows)
    stack.wait_for_epoch()


def store(stack: Deployment, chunks: list[int], members: list[tuple[int, str, list[int]]]) -> None:
    ((epoch, modulus),) = stack.rows("SELECT id, modulus FROM osn_provider_epoch", party="provider")
    links = dict(stack.rows("SELECT social_id, id FROM osn_provider_link", party="provider"))
    key = PublicKey.from_bytes(modulus)
    # Products of a few encryptions of zero hide nothing, but cost an exchange the same.
    zeros = [key.encrypt(0) for _ in range(100)]
    factor = zeros[0]
    table = "osn_provider_member (epoch_id, position, link_id, row)"
    with stack.databases["provider"].cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for position, social_id, row in members:
            factor = key.add(factor, random.choice(zeros))
            ciphertext = key.encode_ciphertexts([key.add_plaintext(factor, pack(row))])
            copy.write_row((epoch, position, links[social_id], ciphertext))
    arrived = "UPDATE osn_provider_epoch SET received_chunks = received_chunks || %s::integer[]"
    stack.rows(arrived, chunks, party="provider")


def measure(home: Path, scale: float, options: argparse.Namespace) -> tuple[list[float], float]:
    """The figures of MOST_GROWTH in its order, and the bytes stored for a member."""
    with deployed(home) as stack:
        if is_new := not stack.value("SELECT count(*) FROM recommender_epoch"):
            load(stack, scale)
        upload = stack.time_upload() if options.prove else None
        if is_new and not upload:
            upload_without_proofs(stack)
        for party in stack.databases:
            stack.rows("VACUUM ANALYZE", party=party)
        members = stack.value("SELECT count(*) FROM osn_provider_member", party="provider")
        linked = "SELECT external_id FROM recommender_user WHERE social_id <> '' ORDER BY random()"
        users = [user for (user,) in stack.rows(f"{linked} LIMIT %s", options.users)]
        # Each worker process builds its matrices and draws its first noise once.
        stack.sign_up(users)
        stack.wait_for_jobs()
        cost = stack.time_exchanges(users[:TIMED])
    print(
        f"{members:,} members: {1000 * cost.seconds:.0f} ms, {1000 * cost.cpu_seconds:.0f} CPU ms, "
        f"{cost.traffic:,.0f} bytes",
        flush=True,
    )
    figures = [cost.seconds, cost.cpu_seconds]
    if upload:
        return [*figures, upload.cpu_seconds_each, upload.worker_bytes], upload.stored_bytes_each
    return figures, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--scales", type=float, nargs="+", default=[1.18, 11.8], help="smallest first")
    add("--prove", action="store_true", help="prove every row, and time the upload")
    add("--users", type=int, default=100, help=f"who sign up, {TIMED} of them timed (default: 100)")
    add("--homes", type=Path, metavar="DIR", help="with a folder named after each scale")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        homes = options.homes or Path(scratch)
        sizes = [measure(homes / f"{scale:g}", scale, options) for scale in options.scales]
    (small, _), (large, stored_bytes) = sizes[0], sizes[-1]
    is_missed = stored_bytes > MOST_STORED_BYTES
    for (name, most), growth in zip(MOST_GROWTH.items(), np.divide(large, small), strict=False):
        print(f"{name} grows {growth:.2f} times (at most {most})")
        is_missed |= growth > most
    if is_missed:
        sys.exit("A figure misses its target.")


if __name__ == "__main__":
    main()
