/* alpha SECONDS: spins in the function -DSPIN=NAME. Builds differ in nothing but that name. */
#include <stdlib.h>

#include "spin.h"

KEEP void SPIN(void) { BURN(2000000); }

int main(int argc, char **argv) {
    FOR_CPU_SECONDS(atof(argv[1])) SPIN();
    return 0;
}
