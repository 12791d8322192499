import sys

from neta.entry import main

sys.exit(main())
