/* renamed NAME...: takes each name in turn, and spins under it. */
#include <sys/prctl.h>

#include "spin.h"

KEEP void victim(void) { BURN(2000000); }

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        prctl(PR_SET_NAME, argv[index]);
        FOR_CPU_SECONDS(0.05) victim();
    }
    return 0;
}
