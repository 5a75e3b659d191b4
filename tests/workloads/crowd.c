/* crowd COUNT: once the file `go` exists, holds that many threads at once. Then it spins. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *unused) {
    for (;;) pause();
}

int main(int argc, char **argv) {
    while (access("go", F_OK)) {}
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, sysconf(_SC_THREAD_STACK_MIN));
    pthread_attr_setguardsize(&small, 0);
    pthread_t thread;
    for (int left = atoi(argv[1]); left > 0; left--)
        if (pthread_create(&thread, &small, idle, 0)) return 1;
    for (;;) {}
}
