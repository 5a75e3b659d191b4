/* in_step SECONDS HERTZ: each period of that frequency is spent in `early` and then, for as long, in `late`. */
#include <stdlib.h>

#include "spin.h"

static long period;

INLINE int is_early(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000L + now.tv_nsec) % period < period / 2;
}

KEEP void early(void) { while (is_early()) BURN(2000); }
KEEP void late(void) { while (!is_early()) BURN(2000); }

int main(int argc, char **argv) {
    period = 1000000000L / atol(argv[2]);
    FOR_CPU_SECONDS(atof(argv[1])) {
        early();
        late();
    }
    return 0;
}
