/* What the workloads share. They run for CPU time, so a busy machine changes no share. */
#include <time.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noinline, noipa))
#endif
#define INLINE static inline __attribute__((always_inline))
/* After a call, this keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

#define BURN(rounds)                                                    \
    do {                                                                \
        volatile unsigned long pad[32];                                 \
        for (unsigned long i = 0; i < (rounds); i++) pad[i & 31] = i;   \
    } while (0)

#define FOR_CPU_SECONDS(seconds) \
    for (clock_t end = clock() + (seconds) * CLOCKS_PER_SEC; clock() < end;)
