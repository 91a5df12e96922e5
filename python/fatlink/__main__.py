"""`python -m fatlink` runs the command, also where its folder is not on PATH."""

import os
import sys
from importlib import metadata


def main() -> None:
    for file in metadata.files("fatlink") or ():
        if file.name == "fatlink":
            command = os.path.normpath(file.locate())
            os.execv(command, [command, *sys.argv[1:]])
    sys.exit("fatlink: error: the command was not installed with the package")


if __name__ == "__main__":
    main()
