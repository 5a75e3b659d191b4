"""Spends equal time in functions that Python gives one name."""


def spin():
    total = 0
    for number in range(20_000):
        total += number
    return total


def serve():
    routes = [
        lambda: spin() + 1,  # the first lambda
        lambda: spin() + 2,  # the second lambda
    ]
    print("ready", flush=True)
    while True:
        for route in routes:
            route()
        sum(spin() for _ in "a")  # the first generator
        sum(spin() for _ in "b")  # the second generator


serve()
