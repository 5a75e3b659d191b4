"""Usage: conda_create.py PREFIX SPEC...

Creates a conda-forge environment where micromamba is not installed.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def create(prefix, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


asyncio.run(create(*sys.argv[1:]))
# rattler's threads can crash the interpreter while it shuts down.
os._exit(0)
