/* shapes SHAPE SECONDS: main -> run -> one of the stack shapes that mislead a frame-pointer walk. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

KEEP void spin(void) { BURN(2000000); }

KEEP __attribute__((optimize("omit-frame-pointer"))) void frameless(void) {
    for (long i = 0; i < 2000000; i++) __asm__ volatile("");
}
KEEP void leaf(void) { frameless(); NO_TAIL_CALL(); }

/* Nearly all of these two is prologue and epilogue. */
KEEP void inner(void) { volatile char pad[24]; pad[0] = 0; }
KEEP void outer(void) { inner(); NO_TAIL_CALL(); }
KEEP void prologue(void) { for (int i = 0; i < 1000000; i++) outer(); }

KEEP void recurse(int depth) { depth ? recurse(depth - 1) : spin(); NO_TAIL_CALL(); }
KEEP void deep(void) { recurse(2000); NO_TAIL_CALL(); }

/* Over-aligned locals beside alloca make GCC realign the stack through a second register. */
KEEP void use(volatile void *one, volatile void *other) { volatile char pad[24]; pad[0] = one == other; }
KEEP __attribute__((force_align_arg_pointer)) void aligned(int size) {
    volatile char wide[64] __attribute__((aligned(64)));
    use(wide, __builtin_alloca(size));
    NO_TAIL_CALL();
}
KEEP void realigned(void) { for (int i = 0; i < 1000000; i++) aligned(i & 31); }

KEEP void *worker(void *unused) { prctl(PR_SET_NAME, "spinner"); for (int i = 0; i < 50; i++) spin(); return unused; }
KEEP void thread(void) { pthread_t id; pthread_create(&id, 0, worker, 0); pthread_join(id, 0); }

KEEP void handler(int number) { spin(); spin(); NO_TAIL_CALL(); }
KEEP void signalled(void) { signal(SIGUSR1, handler); syscall(SYS_kill, getpid(), SIGUSR1); NO_TAIL_CALL(); }

KEEP void body(void) { spin(); spin(); NO_TAIL_CALL(); }
KEEP void coroutine(void) {
    static char stack[1 << 16];
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    there.uc_link = &here;
    makecontext(&there, body, 0);
    swapcontext(&here, &there);
}

INLINE void innermost(void) { BURN(2000000); }
INLINE void middle(void) { innermost(); }
KEEP void inlined(void) { middle(); }

KEEP void kernel(void) { for (int i = 0; i < 10000; i++) syscall(SYS_getppid); }

KEEP void vdso(void) { struct timespec now; for (int i = 0; i < 100000; i++) clock_gettime(CLOCK_MONOTONIC, &now); }

KEEP void run(void (*shape)(void), double seconds) { FOR_CPU_SECONDS(seconds) shape(); }

int main(int argc, char **argv) {
#define SHAPE(name) if (!strcmp(argv[1], #name)) { run(name, atof(argv[2])); return 0; }
    SHAPE(spin) SHAPE(leaf) SHAPE(prologue) SHAPE(deep) SHAPE(realigned) SHAPE(thread)
    SHAPE(signalled) SHAPE(coroutine) SHAPE(inlined) SHAPE(kernel) SHAPE(vdso)
    return 2;
}
