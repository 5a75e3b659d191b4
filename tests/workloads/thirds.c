/* thirds SECONDS PERCENT: three functions take a third of that CPU time each, and `parse` PERCENT more.
 * They take turns at random lengths, as a server's requests do. */
#include <stdlib.h>

#include "spin.h"

/* Works until the function has had `share` of CPU time in all, so that no overrun adds up. */
#define WORK(name)                                   \
    KEEP void name(double share) {                   \
        static clock_t spent;                        \
        clock_t start = clock(), now = start;        \
        while (spent + now - start < share * CLOCKS_PER_SEC) { \
            BURN(50000);                             \
            now = clock();                           \
        }                                            \
        spent += now - start;                        \
    }

WORK(parse)
WORK(query)
WORK(render)

int main(int argc, char **argv) {
    double third = atof(argv[1]) / 3, growth = 1 + atof(argv[2]) / 100;
    srand48(time(NULL));
    for (double share = 0; share < third;) {
        share += drand48() * 0.001;
        parse(share * growth);
        query(share);
        render(share);
    }
    return 0;
}
