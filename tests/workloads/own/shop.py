"""`checkout` spends its time in the standard library. The argument is the CPU time to take."""

import json
import sys
import time

ORDERS = [{"item": f"item {number}", "price": number / 4} for number in range(500)]


def checkout():
    return len(json.dumps(ORDERS, indent=1, sort_keys=True))


def main():
    while time.process_time() < float(sys.argv[1]):
        checkout()


main()
