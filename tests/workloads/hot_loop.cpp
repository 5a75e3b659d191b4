// A loop that spends its time in one division, and a caller with two overloads.
#include "spin.h"

// With <cstdlib>, Clang 14 leaves the checksums out of its line table.
extern "C" double atof(const char *);

namespace shop {

KEEP unsigned long checksum(unsigned long rounds, unsigned long divisor) {
    unsigned long sum = 1;
    for (unsigned long i = 0; i < rounds; i++) {
        sum = (~sum ^ i) / divisor; // hot
    }
    return sum;
}

KEEP unsigned long total(int divisor) {
    return checksum(300000, divisor) + 1; // three quarters
}

KEEP unsigned long total(long divisor) {
    return checksum(100000, divisor) + 1;
}

} // namespace shop

int main(int count, char **words) {
    FOR_CPU_SECONDS(atof(words[1])) {
        volatile unsigned long sum = shop::total(count + 5) + shop::total(count + 5L);
        (void)sum;
    }
}
