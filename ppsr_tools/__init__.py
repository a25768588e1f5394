"""Tools for one machine: the local stack, the demo and the studies. No server imports them."""
