import sys

from ppsr_site.cli import main

sys.exit(main())
