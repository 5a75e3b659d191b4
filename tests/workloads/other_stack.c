/* other_stack SECONDS: makes the file `ready`, and at SIGUSR1 spins in a handler on a stack of its own. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "spin.h"

static double seconds;
static char stack[1 << 16];

KEEP void handler(int number) { FOR_CPU_SECONDS(seconds) BURN(200000); }

int main(int argc, char **argv) {
    sigset_t blocked, before;
    seconds = atof(argv[1]);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    sigfillset(&blocked);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    creat("ready", 0600);
    sigsuspend(&before);
    return 0;
}
