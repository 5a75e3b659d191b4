/* Functions that have several names. The one to show comes neither first nor last. */
#include "spin.h"

#define ALIASES(function, linkage, best)                           \
    static KEEP void function(void) { BURN(1000000); }             \
    linkage void best(void) __attribute__((alias(#function)));     \
    static void z_##function(void) __attribute__((alias(#function), used));

ALIASES(a_local, extern, exported)
ALIASES(b_local, __attribute__((weak)), public_name)
void __internal_name(void) __attribute__((alias("b_local")));
ALIASES(c_local, extern, strong_name)
void weak(void) __attribute__((weak, alias("c_local")));

int main(void) {
    FOR_CPU_SECONDS(0.1) a_local();
    FOR_CPU_SECONDS(0.1) b_local();
    FOR_CPU_SECONDS(0.1) c_local();
}
