/* named SECONDS [PROGRAM ARG...]: spins in the function -DNAME, then becomes PROGRAM.
 * Builds that differ only in NAME have it at the same address, so a mix-up shows. */
#include <stdlib.h>
#include <unistd.h>

#include "spin.h"

INLINE void inlined(void) { BURN(200000); }

#ifdef HIDDEN
/* An exported neighbour without a size, whose name must not be borrowed. */
__asm__(".text\n.globl neighbour\n.type neighbour, %function\nneighbour: ret");
static
#endif
KEEP void NAME(void) { for (int i = 0; i < 10; i++) inlined(); }

int main(int argc, char **argv) {
    FOR_CPU_SECONDS(atof(argv[1])) NAME();
    return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
