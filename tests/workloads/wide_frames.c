/* wide_frames SECONDS: spins below a frame of FRAME_KIB, of which it touches only the ends,
 * unless the compiler adds stack probes. */
#include <stdlib.h>

#include "spin.h"

KEEP void leaf(void) { BURN(200000); }

KEEP void wide(void) {
    volatile char buffer[FRAME_KIB << 10];
    buffer[0] = buffer[sizeof buffer - 1] = 1;
    leaf();
    NO_TAIL_CALL();
}

int main(int argc, char **argv) {
    FOR_CPU_SECONDS(atof(argv[1])) wide();
    return 0;
}
