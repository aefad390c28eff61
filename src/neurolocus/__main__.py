import sys

from neurolocus.cli import main

sys.exit(main())
