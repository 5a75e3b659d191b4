/* Three functions that call back, each with another need for registers and stack. */
#include "spin.h"

typedef long callback(long);

KEEP long plain(callback *next) { return next(1) + 1; }

KEEP long crowded(callback *next) {
    long a = next(0), b = next(0), c = next(0), d = next(0), e = next(0), f = next(0), g = next(0);
    long h = next(0), i = next(0), j = next(0), k = next(0), l = next(0);
    return (next(1) ^ a) * b / (c | 1) * d / (e | 1) * f / (g | 1) * h / (i | 1) * j / (k | 1) * l;
}

KEEP long growing(callback *next) {
    volatile char *room = __builtin_alloca(next(0) + 16);
    room[0] = 0;
    return next(1) + room[0];
}
