"""`python -m toolcall_parse`."""

import sys

from ._apps.cli import main

if __name__ == "__main__":
    sys.exit(main())
