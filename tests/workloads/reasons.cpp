// Threads that block for good, each in a function whose name starts with its reason.
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <thread>

#define THREAD(name, ...) \
    extern "C" __attribute__((noinline)) void name() { __VA_ARGS__; abort(); }

static std::mutex held;
static std::shared_mutex written;

THREAD(lock_mutex, held.lock())
THREAD(lock_shared, written.lock_shared())
THREAD(condition_variable, std::mutex mutex; std::unique_lock lock(mutex); std::condition_variable().wait(lock))
THREAD(condition_future, std::promise<int> promise; promise.get_future().get())
THREAD(condition_latch, std::latch(1).wait())
THREAD(condition_semaphore, std::counting_semaphore<8>(0).acquire())
THREAD(condition_join, std::thread(pause).join())

int main() {
    held.lock(), written.lock();
    for (auto run : {lock_mutex, lock_shared, condition_variable, condition_future, condition_latch,
                     condition_semaphore, condition_join})
        std::thread(run).detach();
    pause();
}
