#!/usr/bin/env python
"""The `ppsr` command, under the name that Django users expect."""

import sys

from ppsr_site.cli import main

if __name__ == "__main__":
    sys.exit(main())
