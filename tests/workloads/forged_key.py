"""forged_key.py honest|forged SECONDS: spins in one of two functions whose keys are the same."""

import sys
import time


def spin():
    while time.process_time() < float(sys.argv[2]):
        sum(range(1000))


name = bytearray(b"the_honest_name_")
if sys.argv[1] == "forged":
    # The kernel's hash turns the top bit of one word into two bits, which the next word cancels.
    name[7] ^= 0x80
    name[12] ^= 0x04
    name[15] ^= 0x80
spin.__code__ = spin.__code__.replace(co_qualname=name.decode("latin-1"))
spin()
