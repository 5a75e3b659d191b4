// leak CASE [COUNT]: allocates known amounts. Prints a line, and waits for one, before and after.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KIB 1024L
#define MIB (KIB * KIB)
#define FUNCTION __attribute__((noinline, noclone))

static void *volatile last;
static void *older[2];

// Keeps the compiler from leaving a call out, or making a jump of it.
#define USE(block) (last = (block), memset(last, 1, 1), (void *)last)

static void step(void) {
    char byte;
    if (write(1, "\n", 1) != 1 || read(0, &byte, 1) != 1) exit(0);
}

FUNCTION void leak(void) { USE(malloc(256)); }
FUNCTION void churn(void) { free(USE(malloc(256))); }

FUNCTION void *first_size(void) { return USE(malloc(8 * KIB)); }
FUNCTION void regrown(void *block) { USE(realloc(block, 64 * KIB)); }
FUNCTION void from_null(void) { USE(realloc(last = NULL, 24 * KIB)); }
FUNCTION void from_older(void) { USE(realloc(older[0], 40 * KIB)); }
FUNCTION void zeroed(void) { USE(calloc(12, 4 * KIB)); }
FUNCTION void aligned(void) { USE(aligned_alloc(4 * KIB, 16 * KIB)); }
FUNCTION void large(void) { USE(malloc(32 * MIB)); }
FUNCTION void large_and_freed(void) { free(USE(malloc(48 * MIB))); }
FUNCTION void *not_regrown(void) { return USE(malloc(20 * KIB)); }

FUNCTION void posix_aligned(void) {
    void *block;
    if (posix_memalign(&block, 64, 12 * KIB) == 0) USE(block);
}

FUNCTION void refused(void *block) {
    volatile size_t too_much = 1UL << 62;
    if ((last = malloc(too_much)) || (last = realloc(block, too_much))) abort();
}

FUNCTION void mapped(void) {
    char *start = USE(mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    munmap(start + MIB, MIB);
    last = mmap(NULL, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void each_call(void) {
    regrown(first_size());
    from_null();
    from_older();
    free(older[1]);
    zeroed();
    aligned();
    posix_aligned();
    large();
    large_and_freed();
    refused(not_regrown());
    mapped();
}

FUNCTION void *in_parent(void) { return USE(malloc(100 * KIB)); }
FUNCTION void before_exec(void) { USE(malloc(70 * KIB)); }

// The child frees its copy of the parent's block.
static void family(void) {
    void *block = in_parent();
    if (fork() == 0) {
        free(block);
        _exit(0);
    }
    wait(NULL);
}

// Frees a block once the main thread is gone, and then allocates in each step.
static void *outlive(void *main_thread) {
    void *block = older[0];
    pthread_join((pthread_t)main_thread, NULL);
    free(block);
    for (;;) step(), zeroed();
}

static void *replace(void *program) { execl(program, program, "calls", NULL), abort(); }

// Each child is gone before the next starts. A step lets its probes arrive.
static void succession(void) {
    for (int index = 0; index < 3; index++) {
        if (fork() == 0) step(), large(), _exit(0);
        wait(NULL);
    }
    exit(0);
}

// Prints the nanoseconds that a malloc and its free take.
static void time_calls(long count) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long index = 0; index < count; index++) free(USE(malloc(16 + index % 96)));
    clock_gettime(CLOCK_MONOTONIC, &end);
    dprintf(2, "%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / count);
}

int main(int argc, char **argv) {
    const char *name = argv[1];
    long count = argc > 2 ? atol(argv[2]) : 0;
    pthread_t thread;
    if (!strcmp(name, "at_once")) return large(), 0;
    older[0] = malloc(10 * KIB), older[1] = malloc(10 * KIB);
    step();
    if (!strcmp(name, "blocks"))
        while (count--) leak(), churn();
    if (!strcmp(name, "calls")) each_call();
    if (!strcmp(name, "fork")) family();
    if (!strcmp(name, "exec")) before_exec(), execl(argv[0], argv[0], "calls", NULL);
    if (!strcmp(name, "leader")) {
        older[0] = in_parent();
        pthread_create(&thread, NULL, outlive, (void *)pthread_self());
        pthread_exit(NULL);
    }
    if (!strcmp(name, "thread_exec")) pthread_create(&thread, NULL, replace, argv[0]), pause();
    if (!strcmp(name, "go")) {
        void *block = in_parent();
        if (!dlopen("./go.so", RTLD_NOW)) abort();
        step(), free(block);
    }
    if (!strcmp(name, "succession")) succession();
    if (!strcmp(name, "shared")) {
        memset(last = malloc(64 * MIB), 1, 64 * MIB), step();
        if (fork() != 0) wait(NULL), exit(0);
        step(), zeroed();
    }
    if (!strcmp(name, "timed")) time_calls(count);
    step();
}
