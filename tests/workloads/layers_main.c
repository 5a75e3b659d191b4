/* layers_main LIBRARY FUNCTION: main -> caller -> FUNCTION -> work */
#include <dlfcn.h>

#include "spin.h"

KEEP long work(long wanted) { if (wanted) BURN(5000000); return 0; }
KEEP void caller(long (*layer)(long (*)(long))) { layer(work); NO_TAIL_CALL(); }

int main(int argc, char **argv) {
    void *layer = dlsym(dlopen(argv[1], RTLD_NOW), argv[2]);
    FOR_CPU_SECONDS(0.15) caller(layer);
    return 0;
}
