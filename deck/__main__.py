"""Makes `python -m deck` the same as `deck`."""

import sys

from deck.cli import main

sys.exit(main())
