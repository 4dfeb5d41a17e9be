"""A script that installs conda packages: PREFIX CHANNEL PACKAGE...

It runs as a separate process and calls `os._exit`, because py-rattler may crash in a normal exit.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def install_packages(prefix: str, channel: str, *packages: str) -> None:
    records = await solve([channel], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install_packages(*sys.argv[1:]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
