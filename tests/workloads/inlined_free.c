// Has an allocator of its own, whose `free` is inlined in one place, as by link-time optimization.
// Prints a line, and waits for one, before and after.

#include <unistd.h>

#define FUNCTION __attribute__((noipa))
#define BLOCK_BYTES 8192

static char heap[300][BLOCK_BYTES];
static void *unused[300], *volatile last;
static int used, spare;

static inline void release(void *block) { unused[spare++] = block; }
FUNCTION void je_free(void *block) { release(block); }
FUNCTION void *je_malloc(size_t bytes) { return spare ? unused[--spare] : heap[used++]; }

FUNCTION void leak(void) { last = je_malloc(BLOCK_BYTES); }

FUNCTION void churn(void) {
    void *blocks[100];
    for (int index = 0; index < 100; index++) blocks[index] = je_malloc(BLOCK_BYTES);
    for (int index = 0; index < 100; index++) release(blocks[index]);
}

int main(void) {
    char byte;
    while (write(1, "\n", 1) == 1 && read(0, &byte, 1) == 1) churn(), leak();
}
