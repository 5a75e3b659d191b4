// Keeps 2,000 vectors of 8 KiB, and drops as many. Prints a line, and waits for one, before and after.

#include <cstdio>
#include <list>
#include <new>
#include <vector>

std::list<std::vector<char>> cache;
char *volatile last;

__attribute__((noinline)) void leak() { cache.emplace_back(8192); }
__attribute__((noinline)) void churn() { last = std::vector<char>(8192).data(); }

// A return probe must not keep an exception from its handler.
bool survives_refusal() try {
    volatile size_t too_much = 1UL << 62;
    last = new char[too_much];
    return false;
} catch (const std::bad_alloc &) {
    return true;
}

void step() { puts(""), fflush(stdout), getchar(); }

int main() {
    step();
    for (int count = 0; count < 2000; count++) leak(), churn();
    if (survives_refusal()) step();
}
