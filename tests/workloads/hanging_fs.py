"""hanging_fs.py FILE DIRECTORY: a FUSE mount in which every name is FILE.

It takes no request while a file named `hang` is in the working directory.
"""

import ctypes
import errno
import os
import struct
import sys
import time
from pathlib import Path

LOOKUP, GETATTR, OPEN, READ, RELEASE, FLUSH, INIT = 1, 3, 14, 15, 18, 25, 26
UNANSWERED = {2, 36, 42}
ROOT, FILE = 1, 2
KEEP_CACHE = 2
REQUEST_HEADER_BYTES = 40

contents = Path(sys.argv[1]).read_bytes()


def attributes(node):
    size, mode = (0, 0o40755) if node == ROOT else (len(contents), 0o100755)
    return struct.pack("<QQ44xII20x", node, size, mode, 1)


def answer(operation, node, arguments):
    if operation == INIT:
        return struct.pack("<II12xI40x", 7, 31, 1 << 16)
    if operation == LOOKUP:
        return struct.pack("<Q32x", FILE) + attributes(FILE)
    if operation == GETATTR:
        return bytes(16) + attributes(node)
    if operation == OPEN:
        # Without this flag an open drops even locked pages, and a hang then stops their process.
        return struct.pack("<8xI4x", KEEP_CACHE)
    if operation == READ:
        offset, length = struct.unpack_from("<8xQI", arguments)
        return contents[offset : offset + length]
    return b"" if operation in (RELEASE, FLUSH) else None


device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
if ctypes.CDLL(None).mount(b"hanging", os.fsencode(sys.argv[2]), b"fuse", 0, options.encode()):
    sys.exit("cannot mount a FUSE file system")
while True:
    try:
        request = os.read(device, 1 << 20)
    except OSError:
        break  # The file system has been unmounted.
    while Path("hang").exists():
        time.sleep(0.02)
    operation, number, node = struct.unpack_from("<4xIQQ", request)
    if operation not in UNANSWERED:
        body = answer(operation, node, request[REQUEST_HEADER_BYTES:])
        error, body = (-errno.ENOSYS, b"") if body is None else (0, body)
        try:
            os.write(device, struct.pack("<IiQ", 16 + len(body), error, number) + body)
        except FileNotFoundError:
            pass  # The caller has been killed meanwhile.
