// Three threads, each waiting for a child that shares its memory and has not yet called exec.
// It creates `ready` once the threads exist, and ends with its stdin.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <unistd.h>

static int child(void *unused) {
    char byte;
    _exit(read(0, &byte, 1));
}

static void *by_vfork(void *unused) {
    pthread_setname_np(pthread_self(), "by_vfork");
    if (vfork() == 0) child(NULL);
    return NULL;
}

static void *by_clone(void *unused) {
    static char stack[1 << 16] __attribute__((aligned(16)));
    pthread_setname_np(pthread_self(), "by_clone");
    clone(child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    return NULL;
}

// glibc uses clone3 from 2.34. The child blocks in opening a pipe that has no writer.
static void *by_spawn(void *unused) {
    posix_spawn_file_actions_t actions;
    pthread_setname_np(pthread_self(), "by_spawn");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "gate", O_RDONLY, 0);
    posix_spawnp(NULL, "true", &actions, NULL, (char *[]){"true", NULL}, environ);
    return NULL;
}

int main(void) {
    void *(*parents[])(void *) = {by_vfork, by_clone, by_spawn};
    pthread_t threads[3];
    char byte;
    mkfifo("gate", 0600);
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, parents[i], NULL);
    close(creat("ready", 0600));
    while (read(0, &byte, 1) > 0) {}
    close(open("gate", O_WRONLY));
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return 0;
}
