// Threads that block for good, each in a function whose name starts with its reason.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// The call of abort keeps the wait from being a tail call.
#define THREAD(name, ...) \
    __attribute__((noinline)) static void *name(void *unused) { __VA_ARGS__; abort(); }

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, retaken = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t signalled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t never, has_mutex;
static pthread_t joined;
static struct timespec far;

#define OWN_MUTEX \
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; \
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER; \
    pthread_mutex_lock(&mutex)

THREAD(lock_mutex, pthread_mutex_lock(&held))
THREAD(lock_timed_mutex, pthread_mutex_timedlock(&held, &far))
THREAD(lock_reader, pthread_rwlock_rdlock(&written))
THREAD(lock_writer, pthread_rwlock_wrlock(&written))
THREAD(lock_after_signal, pthread_mutex_lock(&retaken); sem_post(&has_mutex);
       pthread_cond_wait(&signalled, &retaken))
THREAD(condition_variable, OWN_MUTEX; pthread_cond_wait(&condition, &mutex))
THREAD(condition_timed, OWN_MUTEX; pthread_cond_timedwait(&condition, &mutex, &far))
THREAD(condition_semaphore, sem_wait(&never))
THREAD(condition_barrier, pthread_barrier_wait(&barrier))
THREAD(condition_join, pthread_join(joined, NULL))

int main(void) {
    far.tv_sec = time(NULL) + 86400;
    sem_init(&never, 0, 0), sem_init(&has_mutex, 0, 0), pthread_barrier_init(&barrier, NULL, 2);
    pthread_mutex_lock(&held), pthread_rwlock_wrlock(&written);
    void *(*threads[])(void *) = {
        lock_mutex,         lock_timed_mutex, lock_reader,         lock_writer,       lock_after_signal,
        condition_variable, condition_timed,  condition_semaphore, condition_barrier,
    };
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++) pthread_create(&joined, NULL, threads[i], NULL);
    pthread_create(&(pthread_t){0}, NULL, condition_join, NULL);
    sem_wait(&has_mutex);
    pthread_mutex_lock(&retaken);
    pthread_cond_signal(&signalled);
    pause();
}
