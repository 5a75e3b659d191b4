// Waits whose object and waker are known.
//
//   wakers locks     Two holders take turns at keeping a third thread from one mutex.
//   wakers objects   A thread blocks on each kind of object. A child process, `peer`, has the other ends.
//                    `objects.txt` lists each wait as `NAME OBJECT`, and has `-` where none can be proved.
//
// Each mode creates `ready`, goes on when a line comes on stdin, creates `done`, and stays.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")
#define CHECK(holds) ((holds) ? (void)0 : (perror(#holds), exit(1)))

// Longer than a period at 99 Hz, so that each wait covers a tick.
enum { HOLD_US = 25000, ROUNDS = 20 };

static void announce(const char *name) { close(creat(name, 0644)); }

static void await_line(void) {
    announce("ready");
    getchar();
}

// Returns once the thread has given its id, and sleeps.
static void await_blocked(atomic_int *tid) {
    for (char text[512];; usleep(1000)) {
        snprintf(text, sizeof text, "/proc/self/task/%d/stat", *tid);
        FILE *stat = fopen(text, "r");
        if (!stat) continue;
        int sleeps = fgets(text, sizeof text, stat) && strstr(text, ") S ");
        fclose(stat);
        if (sleeps) return;
    }
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int held_round = -1, finished_rounds, waiter;

FRAME static void take(void) {
    waiter = gettid();
    pthread_mutex_lock(&mutex);
    waiter = 0;
    pthread_mutex_unlock(&mutex);
}

#define COLOUR(name)                                             \
    FRAME static void hold_##name(void) {                        \
        pthread_mutex_lock(&mutex);                              \
        held_round++;                                            \
        await_blocked(&waiter);                                  \
        usleep(HOLD_US);                                         \
        pthread_mutex_unlock(&mutex);                            \
        NO_TAIL_CALL;                                            \
    }                                                            \
    FRAME static void wait_for_##name(void) { take(); NO_TAIL_CALL; }
COLOUR(red)
COLOUR(blue)

static void *holder(void *first_round) {
    prctl(PR_SET_NAME, first_round ? "blue" : "red");
    for (long round = (long)first_round; round < ROUNDS; round += 2) {
        while (finished_rounds < round) usleep(1000);
        (first_round ? hold_blue : hold_red)();
    }
    return NULL;
}

// The bystander is on a CPU, in user code or in a system call, whenever a timer ends a sleep there.
static void *bystander(void *unused) {
    static char buffer[1 << 14];
    prctl(PR_SET_NAME, "bystander");
    for (int zeros = open("/dev/zero", O_RDONLY); finished_rounds < ROUNDS;) {
        CHECK(read(zeros, buffer, sizeof buffer) > 0);
        for (volatile int spin = 0; spin < 300; spin++) {}
    }
    return unused;
}

static void locks(void) {
    pthread_t thread;
    await_line();
    pthread_create(&thread, NULL, bystander, NULL);
    pthread_create(&thread, NULL, holder, (void *)0);
    pthread_create(&thread, NULL, holder, (void *)1);
    for (; finished_rounds < ROUNDS; finished_rounds++) {
        while (held_round < finished_rounds) usleep(1000);
        (finished_rounds % 2 ? wait_for_blue : wait_for_red)();
    }
}

struct wait {
    void (*block)(int);
    int own, other;
    pthread_t thread;
    atomic_int tid;
};

static struct wait waits[16];
static int wait_count;
static FILE *list;

#define BLOCK(name, call)                        \
    FRAME static void on_##name(int descriptor) { \
        char byte __attribute__((unused));       \
        CHECK((call) >= 0);                      \
    }
#define READABLE {descriptor, POLLIN, 0}

static int select_one(int descriptor) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(descriptor, &set);
    return select(descriptor + 1, &set, NULL, NULL, NULL);
}

static int epoll_one(int descriptor) {
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event);
    return epoll_wait(set, &event, 1, -1);
}

static int silent[2];

BLOCK(tcp, recv(descriptor, &byte, 1, 0))
BLOCK(tcp6, read(descriptor, &byte, 1))
BLOCK(accepted, read(descriptor, &byte, 1))
BLOCK(udp, recv(descriptor, &byte, 1, 0))
BLOCK(local, read(descriptor, &byte, 1))
BLOCK(pipe, read(descriptor, &byte, 1))
BLOCK(reused, read(descriptor, &byte, 1))
BLOCK(poll, poll((struct pollfd[]){READABLE}, 1, -1))
BLOCK(poll_two, poll((struct pollfd[]){READABLE, {silent[0], POLLIN, 0}}, 2, -1))
BLOCK(select, select_one(descriptor))
BLOCK(epoll, epoll_one(descriptor))
BLOCK(flock, flock(descriptor, LOCK_EX))
BLOCK(fcntl, fcntl(descriptor, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}))
BLOCK(mutex, pthread_mutex_lock(&mutex) + descriptor)

static void *run_wait(void *argument) {
    struct wait *wait = argument;
    wait->tid = gettid();
    wait->block(wait->own);
    return NULL;
}

#define ADD(name, ends, format, ...)                                 \
    (fprintf(list, "on_" #name " " format "\n", ##__VA_ARGS__),      \
     waits[wait_count++] = (struct wait){on_##name, ends[0], ends[1]})

// Connects two sockets over loopback, and returns the server's port. Zero if the family is missing.
static int connect_ip(int family, int type, int ends[2]) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    if (family == AF_INET) address.v4 = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int server = socket(family, type, 0);
    if (bind(server, &address.any, length)) return 0;
    getsockname(server, &address.any, &length);
    int port = ntohs(address.v4.sin_port);
    if (type == SOCK_STREAM) listen(server, 1);
    ends[0] = socket(family, type, 0);
    CHECK(!connect(ends[0], &address.any, length));
    ends[1] = type == SOCK_STREAM ? accept(server, NULL, NULL) : server;
    getsockname(ends[0], &address.any, &length);
    if (type == SOCK_DGRAM) CHECK(!connect(server, &address.any, length));
    return port;
}

static void add_sockets(void) {
    int ends[2], port = connect_ip(AF_INET, SOCK_STREAM, ends);
    CHECK(port);
    ADD(tcp, ends, "127.0.0.1:%d", port);
    if ((port = connect_ip(AF_INET6, SOCK_STREAM, ends))) ADD(tcp6, ends, "[::1]:%d", port);
    port = connect_ip(AF_INET, SOCK_STREAM, ends);
    ADD(accepted, ((int[]){ends[1], ends[0]}), "127.0.0.1, a client of port %d", port);
    port = connect_ip(AF_INET, SOCK_DGRAM, ends);
    ADD(udp, ends, "UDP 127.0.0.1:%d", port);
    port = connect_ip(AF_INET, SOCK_STREAM, ends);
    ADD(poll, ends, "127.0.0.1:%d", port);
    port = connect_ip(AF_INET, SOCK_STREAM, ends);
    ADD(select, ends, "127.0.0.1:%d", port);
    connect_ip(AF_INET, SOCK_STREAM, ends);
    ADD(epoll, ends, "-");

    struct sockaddr_un address = {AF_UNIX, "wakers.sock"};
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(address.sun_path);
    CHECK(!bind(server, (void *)&address, sizeof address) && !listen(server, 1));
    ends[0] = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(!connect(ends[0], (void *)&address, sizeof address));
    ends[1] = accept(server, NULL, NULL);
    ADD(local, ends, "wakers.sock");
}

static void add_files(void) {
    int ends[2];
    struct stat status;
    CHECK(!pipe(ends) && !fstat(ends[0], &status));
    ADD(pipe, ends, "pipe:[%lu]", (unsigned long)status.st_ino);
    CHECK(!pipe(ends) && !pipe(silent));
    ADD(poll_two, ends, "-");
    FILE *name = fopen("silent.txt", "w");
    CHECK(!fstat(silent[0], &status));
    fprintf(name, "pipe:[%lu]", (unsigned long)status.st_ino);
    fclose(name);
    CHECK(!pipe(ends));
    ADD(reused, ends, "-");
    for (int end = 0; end < 2; end++) ends[end] = open("flock.lock", O_CREAT | O_RDWR, 0644);
    CHECK(!flock(ends[1], LOCK_EX));
    ADD(flock, ends, "%s", realpath("flock.lock", NULL));
    for (int end = 0; end < 2; end++) ends[end] = open("fcntl.lock", O_CREAT | O_RDWR, 0644);
    CHECK(!fcntl(ends[1], F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}));
    ADD(fcntl, ends, "%s", realpath("fcntl.lock", NULL));
}

FRAME static void answer(struct wait *wait) {
    if (wait->block == on_flock) CHECK(!flock(wait->other, LOCK_UN));
    else if (wait->block == on_fcntl) CHECK(!fcntl(wait->other, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}));
    else CHECK(write(wait->other, "", 1) == 1);
}

FRAME static void release(void) { CHECK(!pthread_mutex_unlock(&mutex)); }

static atomic_int was_interrupted;

static void note_signal(int number) { was_interrupted = number; }

// The wait begins again once the handler has run.
FRAME static void interrupt(struct wait *wait) {
    signal(SIGUSR1, note_signal);
    CHECK(!pthread_kill(wait->thread, SIGUSR1));
    while (!was_interrupted) usleep(1000);
    await_blocked(&wait->tid);
}

static void objects(void) {
    int start[2];
    char byte;
    list = fopen("objects.txt", "w");
    add_sockets();
    add_files();
    CHECK(!pipe(start));
    if (!fork()) {
        prctl(PR_SET_NAME, "peer");
        close(start[1]);
        if (read(start[0], &byte, 1) == 1)
            for (int index = 0; index < wait_count; index++) answer(&waits[index]);
        // The pipe is closed when the parent ends.
        _exit(read(start[0], &byte, 1));
    }
    pthread_mutex_lock(&mutex);
    ADD(mutex, ((int[]){0, 0}), "futex %p", (void *)&mutex);
    fclose(list);
    for (struct wait *wait = waits; wait < waits + wait_count; wait++) {
        pthread_create(&wait->thread, NULL, run_wait, wait);
        await_blocked(&wait->tid);
        if (wait->block == on_reused) dup2(silent[0], wait->own);
    }
    await_line();
    usleep(2 * HOLD_US);
    for (struct wait *wait = waits; wait < waits + wait_count; wait++)
        if (wait->block == on_pipe) interrupt(wait);
    usleep(2 * HOLD_US);
    CHECK(write(start[1], "", 1) == 1);
    release();
    for (int index = 0; index < wait_count; index++) pthread_join(waits[index].thread, NULL);
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    strcmp(arguments[1], "locks") ? objects() : locks();
    announce("done");
    for (;;) pause();
}
