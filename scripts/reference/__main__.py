"""`python -m scripts.reference` updates the pages. With `--check`, it shows what is stale and fails."""

import sys
from pathlib import Path

from cogapp import Cog

PAGES = Path(__file__).parents[2] / "docs/reference"
IMPORTS = "from scripts.reference import commands, protocol, sdk, service"

if __name__ == "__main__":
    mode = ["--check", "--diff"] if "--check" in sys.argv else ["-r"]
    pages = map(str, sorted(PAGES.glob("*.md")))
    sys.exit(Cog().main(["cog", *mode, "-P", "-U", "--verbosity=1", "-p", IMPORTS, *pages]))
