/* holders CASE: threads or processes that block for good, and whose holders are known.
   `ready` is created once each of them has only its last, blocking call left to make. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "spin.h"

#define POOL 5

static struct {
    pthread_barrier_t all_hold;
    pthread_mutex_t mutex;
} *shared;
static pthread_mutex_t accounts, ledger;
static pthread_cond_t never;
static sem_t empty;
/* Laid out as a contended glibc mutex, as Rust's `Mutex<[u32; 9]>` may be. */
static unsigned look_alike[10] __attribute__((aligned(8))) = {2, 0, 0, 1};
static const char *name;

static int is(const char *other) { return !strcmp(name, other); }
static void meet(void) { pthread_barrier_wait(&shared->all_hold); }
static void ready(void) { close(creat("ready", 0644)); }

static void expect(int parties) {
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->all_hold, &attributes, parties);
}

static void make(pthread_mutex_t *mutex, const char *kind) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (!strcmp(kind, "recursive")) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    if (!strcmp(kind, "checked")) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    if (strstr(kind, "robust")) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (!strcmp(kind, "inheriting")) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (strstr(kind, "shared")) pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);
}

/* The thread inherits its name, as /proc may be that of another PID namespace. */
static void start(void *(*work)(void *), void *argument, const char *thread_name) {
    pthread_t thread;
    prctl(PR_SET_NAME, thread_name);
    pthread_create(&thread, 0, work, argument);
    prctl(PR_SET_NAME, "holders");
}

/* Returns 0 in the child, which dies with its parent. */
static int fork_child(void) {
    int pid = fork();
    if (!pid) prctl(PR_SET_PDEATHSIG, SIGKILL), prctl(PR_SET_NAME, "child");
    return pid;
}

KEEP void *rest(void *unused) { for (;;) pause(); }
KEEP void *compute(void *unused) { for (;;) BURN(100000); }

KEEP void *transfer(void *unused) {
    pthread_mutex_lock(&accounts);
    meet();
    pthread_mutex_lock(&ledger); /* the line of transfer */
    return unused;
}

KEEP void *audit(void *unused) {
    struct timespec tomorrow = {time(0) + 86400, 0};
    pthread_mutex_lock(&ledger);
    meet();
    is("timed") ? pthread_mutex_timedlock(&accounts, &tomorrow) : pthread_mutex_lock(&accounts);
    return unused;
}

KEEP void *want(void *mutex) { pthread_mutex_lock(mutex); return 0; }
KEEP void *wait_on_semaphore(void *unused) { sem_wait(&empty); return 0; }
KEEP void *wait_on_look_alike(void *unused) { syscall(SYS_futex, look_alike, 128, 2, 0); return 0; }

KEEP void *wait_on_condition(void *unused) {
    static pthread_mutex_t guard;
    pthread_mutex_lock(&guard);
    for (;;) pthread_cond_wait(&never, &guard);
}

/* The main thread holds a mutex of each kind, and a thread of that name wants it. */
KEEP void hold_each_kind(void) {
    static const char *kinds[] = {"normal", "recursive", "checked", "robust", "inheriting"};
    static pthread_mutex_t mutexes[5];
    make(&shared->mutex, "shared");
    pthread_mutex_lock(&shared->mutex);
    if (!fork_child()) prctl(PR_SET_NAME, "shared"), want(&shared->mutex);
    for (int i = 0; i < 5; i++) {
        make(&mutexes[i], kinds[i]);
        pthread_mutex_lock(&mutexes[i]);
        start(want, &mutexes[i], kinds[i]);
    }
    look_alike[2] = getpid();
    sem_init(&empty, 0, 0);
    start(wait_on_semaphore, 0, "semaphore");
    start(wait_on_condition, 0, "condition");
    start(wait_on_look_alike, 0, "look-alike");
    ready();
    for (;;) pause();
}

KEEP void lock_file(const char *path) {
    struct flock whole = {.l_type = F_WRLCK};
    int file = open(path, O_RDWR | O_CREAT, 0644);
    if (is("posix")) fcntl(file, F_SETLKW, &whole);
    else if (is("ofd")) fcntl(file, 38 /* F_OFD_SETLKW */, &whole);
    else flock(file, LOCK_EX);
    NO_TAIL_CALL();
}

/* The kernel refuses a cycle of POSIX locks, so there the parent only holds. */
static void cross_file_locks(void) {
    expect(2);
    int is_parent = fork_child();
    if (!is_parent && (is("alarm") || is("cancelled-alarm"))) alarm(86400);
    if (is("cancelled-alarm")) alarm(0);
    if (is_parent && is("flock-and-thread")) start(rest, 0, "releaser");
    lock_file(is_parent ? "a.lock" : "b.lock");
    meet();
    if (is_parent) ready();
    if (is_parent && is("posix")) rest(0);
    lock_file(is_parent ? "b.lock" : "a.lock");
}

/* Two processes have a read lock on one file, and each wants the write lock. */
static void upgrade_file_locks(void) {
    expect(2);
    int is_parent = fork_child(), file = open("a.lock", O_RDWR | O_CREAT, 0644);
    fcntl(file, 38 /* F_OFD_SETLKW */, &(struct flock){.l_type = F_RDLCK});
    meet();
    if (is_parent) ready();
    fcntl(file, 38, &(struct flock){.l_type = F_WRLCK});
}

/* The parent wants a file that the child and an idle process have locked, apart or through one open file. */
static void share_file_lock(void) {
    expect(3);
    if (fork_child()) {
        lock_file("b.lock");
        meet();
        ready();
        lock_file("a.lock");
    }
    int file = open("a.lock", O_RDWR | O_CREAT, 0644), is_idle = !fork_child();
    if (is("two-readers")) close(file), file = open("a.lock", O_RDWR);
    flock(file, LOCK_SH);
    meet();
    if (is_idle) prctl(PR_SET_NAME, "idle"), rest(0);
    lock_file("b.lock");
}

/* The main thread locks a mutex twice. With "semaphore" another thread unlocks it after SIGUSR1. */
KEEP void *post(void *signals) { sigwait(signals, &(int){0}); pthread_mutex_unlock(&accounts); return 0; }
KEEP void lock_twice(void) {
    static sigset_t signals;
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, 0);
    make(&accounts, is("relock-robust") ? "robust" : "normal");
    pthread_mutex_lock(&accounts);
    if (!is("relock")) start(post, &signals, "poster");
    ready();
    pthread_mutex_lock(&accounts);
    close(creat("posted", 0644));
}

/* Two processes cross robust mutexes. The child's alarm would end it, and so free its mutex. */
static void cross_shared_mutexes(void) {
    pthread_mutex_t *both = mmap(0, 2 * sizeof *both, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    make(&both[0], "shared-robust");
    make(&both[1], "shared-robust");
    expect(2);
    int is_parent = !!fork_child();
    if (!is_parent && is("robust-alarm")) alarm(86400);
    pthread_mutex_lock(&both[is_parent]);
    meet();
    if (is_parent) ready();
    pthread_mutex_lock(&both[!is_parent]);
}

static void ignore(int signal) {}

static void set_watchdog(void) {
    timer_t timer;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, 0);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {86400}}, 0);
}

/* The kernel gives the timer's signals to the main thread, which is in the cycle. */
static void deadlock_with_signals(void) {
    expect(2);
    start(audit, 0, "auditor");
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, 0);
    ready();
    transfer(0);
}

KEEP void *read_own_pipe(void *unused) {
    int ends[2];
    return (void *)(pipe(ends) ?: read(ends[0], ends, 1));
}

/* The main thread holds a mutex and joins a thread. A third waits on a word that has that thread's id. */
KEEP void *wait_on_tid(void *tid) { syscall(SYS_futex, tid, 0, *(int *)tid, 0); return 0; }
KEEP void *want_once_known(void *tid) { *(int *)tid = syscall(SYS_gettid); meet(); return want(&accounts); }
KEEP void join(void) {
    static int tid;
    pthread_t thread;
    expect(2);
    pthread_mutex_lock(&accounts);
    pthread_create(&thread, 0, is("join") ? want_once_known : read_own_pipe, &tid);
    if (is("join")) meet(), start(wait_on_tid, &tid, "look-alike");
    ready();
    pthread_join(thread, 0);
    NO_TAIL_CALL();
}

/* The child fills a pipe, and its parent only reads once the child has exited. */
static void fill_pipe(void) {
    static char bytes[1 << 20];
    int ends[2];
    if (pipe(ends)) abort();
    if (!fork_child()) close(ends[0]), exit(write(ends[1], bytes, sizeof bytes) < 0);
    close(ends[1]);
    ready();
    wait(0);
}

/* The second mutex is only tried, so the two orders never deadlock. */
KEEP void *contend(void *is_reversed) {
    pthread_mutex_t *first = is_reversed ? &ledger : &accounts, *second = is_reversed ? &accounts : &ledger;
    for (;;) {
        pthread_mutex_lock(first);
        BURN(20000);
        if (!pthread_mutex_trylock(second)) pthread_mutex_unlock(second);
        pthread_mutex_unlock(first);
        /* Each waits for the other's mutex, but never while it holds one. */
        pthread_mutex_lock(second);
        usleep(200);
        pthread_mutex_unlock(second);
    }
}

int main(int argc, char **argv) {
    name = argv[1];
    shared = mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (is("deadlock") || is("timed") || is("deadlock-alarm")) {
        if (is("deadlock-alarm")) alarm(86400);
        expect(3);
        start(transfer, 0, "teller");
        start(audit, 0, "auditor");
        for (int i = 0; i < POOL; i++) start(wait_on_condition, 0, "pool");
        meet();
    } else if (is("kinds")) {
        hold_each_kind();
    } else if (is("busy")) {
        for (long i = 0; i < 6; i++) start(contend, (void *)(i % 2), "contender");
        start(compute, 0, "computer");
    } else if (is("pipe")) {
        fill_pipe();
    } else if (is("upgrade")) {
        upgrade_file_locks();
    } else if (is("two-readers") || is("one-reader")) {
        share_file_lock();
    } else if (is("semaphore") || is("relock") || is("relock-robust")) {
        lock_twice();
    } else if (is("robust") || is("robust-alarm")) {
        cross_shared_mutexes();
    } else if (is("signals")) {
        deadlock_with_signals();
    } else if (is("join") || is("idle-join")) {
        join();
    } else {
        if (is("watchdog")) set_watchdog();
        cross_file_locks();
    }
    ready();
    rest(0);
}
