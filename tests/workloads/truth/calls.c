/* Takes CASE SECONDS, and makes only the calls that native.toml lists. Has no frame pointers. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "../spin.h"

static volatile unsigned long sink;
static volatile size_t length = 48;
static int numbers[24];

KEEP void frameless(void) { sink++; }

KEEP void tiny_calls(void) {
    for (int i = 0; i < 40; i++) frameless();
}

/* Saves the frame pointer's register, and keeps data in it. */
KEEP void clobbering(void) {
    __asm__ volatile("" ::: "rbp", "rbx", "r12");
    frameless();
    NO_TAIL_CALL();
}

KEEP void growing(size_t bytes) {
    char *volatile room = alloca(bytes);
    memset(room, 1, bytes);
    clobbering();
    NO_TAIL_CALL();
}

/* The address of its frame has to be read from the stack. */
KEEP void realigned(size_t bytes) {
    _Alignas(64) volatile char aligned[64];
    char *volatile room = alloca(bytes);
    aligned[0] = *room = 1;
    growing(bytes + aligned[0]);
    NO_TAIL_CALL();
}

KEEP void recursive(int depth) {
    if (depth > 0) recursive(depth - 1);
    else tiny_calls();
    NO_TAIL_CALL();
}

KEEP int compare(const void *left, const void *right) { return *(int *)left - *(int *)right; }

KEEP void sorting(void) {
    for (int i = 0; i < 24; i++) numbers[i] = i * 7 % 24;
    qsort(numbers, 24, sizeof *numbers, compare);
    NO_TAIL_CALL();
}

KEEP void handler(int) {
    for (int i = 0; i < 400; i++) clobbering();
}

KEEP void signalling(void) {
    raise(SIGUSR1);
    NO_TAIL_CALL();
}

int main(int, char **arguments) {
    signal(SIGUSR1, handler);
    FOR_CPU_SECONDS(atof(arguments[2])) {
        for (int round = 0; round < 20; round++) {
            for (int i = 0; i < 20; i++) realigned(length);
            recursive(6);
            sorting();
            if (round % 10 == 0) signalling();
        }
    }
}
