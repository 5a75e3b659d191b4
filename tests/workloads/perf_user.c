/* Takes all of its user's allowance for perf buffers, as another agent does, and says so. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = 1,
    };
    /* Run it with no locked memory, so that the first refusal means that the allowance is gone. */
    for (long pages = 128; pages > 0;) {
        int descriptor = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
        if (descriptor < 0) return perror("perf_event_open"), 1;
        long bytes = (pages + 1) * getpagesize();
        if (mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) == MAP_FAILED) pages /= 2;
    }
    fclose(fopen("ready", "w"));
    pause();
}
