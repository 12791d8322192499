"""A live hub of 0.1 starts its panes by this name."""

import sys

from neta.panes.pane_command import main

sys.exit(main(sys.argv[1]))
