"""What containers and pods share: an image that holds neta, and one folder that is mounted into it."""

import shlex

from neta import __version__

MOUNT = "/neta"
# Beside the image's HOME, /neta/home, and not above it: writers are kept out of neta's own files.
NETA_DIR = f"{MOUNT}/data"
# The keys of labels.
OWNER, LINK = "neta.owner", "neta.link"


def building(engine: str, image: str) -> str:
    command = shlex.join([engine, "build", "-f", "Containerfile", "-t", image, "."])
    return f"Build the image in a clone of neta {__version__}: `{command}`."
