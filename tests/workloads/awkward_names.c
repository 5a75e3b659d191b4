/* Spends as long in each of three functions that a symbolizer can get wrong. */
#include <stdlib.h>

#include "spin.h"

/* As a mangled C++ type, this name reads `float`. */
KEEP void f(void) { BURN(2000000); }

INLINE void inlined(void) { BURN(2000000); }
/* GCC moves the call of abort to `split.cold`, so DWARF gives the function two ranges. */
KEEP void split(int fails) { if (fails) abort(); inlined(); }

void labelled(void);
__asm__(".text\n.type labelled, %function\n"
        "labelled: .cfi_startproc; mov $2000000, %ecx\n"
        "again: dec %ecx; jnz again; ret\n"
        ".cfi_endproc; .size labelled, . - labelled");

int main(void) {
    FOR_CPU_SECONDS(0.3) f();
    FOR_CPU_SECONDS(0.3) split(0);
    FOR_CPU_SECONDS(0.3) labelled();
    return 0;
}
