/* musl CASE SECONDS: main -> outer -> CASE -> the C library, or a thread that runs `outer`. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "spin.h"

static char from[1 << 18], to[1 << 18];
static volatile long trim;
static const char *name;
static double seconds;

KEEP int compare(const void *one, const void *other) { BURN(2000); return 0; }
KEEP void copy(void) { memcpy(to, from, sizeof from - trim); NO_TAIL_CALL(); }
KEEP void fill(void) { memset(to, 1, sizeof to - trim); NO_TAIL_CALL(); }
KEEP void sort(void) { qsort(to, 100, 8, compare); NO_TAIL_CALL(); }

KEEP void *outer(void *unused) {
    void (*work)(void) = !strcmp(name, "sort") ? sort : !strcmp(name, "fill") ? fill : copy;
    FOR_CPU_SECONDS(seconds) for (int i = 0; i < 200; i++) work();
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    name = argv[1], seconds = atof(argv[2]);
    if (strcmp(name, "thread")) return outer(0) != 0;
    return pthread_create(&thread, 0, outer, 0) || pthread_join(thread, 0);
}
