/* lifetimes CASE ...: code and threads that come and go. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

KEEP void call(const char *library, const char *name, double seconds) {
    void *handle = dlopen(library, RTLD_NOW);
    void (*function)(void) = dlsym(handle, name);
    FOR_CPU_SECONDS(seconds) function();
    dlclose(handle);
}
KEEP void with_alpha(void) { call("./libalpha.so", "alpha", 0.05); NO_TAIL_CALL(); }
KEEP void with_omega(void) { call("./libomega.so", "omega", 0.05); NO_TAIL_CALL(); }

KEEP void *brief(void *unused) { BURN(200000000); return unused; }
KEEP void *relay(void *seconds) {
    FOR_CPU_SECONDS(atof(seconds)) {
        pthread_t thread;
        pthread_create(&thread, 0, brief, 0);
        pthread_join(thread, 0);
    }
    exit(0);
}

KEEP void *executable_page(void *unused) {
    return mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
KEEP void *page_from_a_thread(void) {
    pthread_t thread;
    void *page;
    pthread_create(&thread, 0, executable_page, 0);
    pthread_join(thread, &page);
    return page;
}

/* Generates `mov $N, %ecx; 1: dec %ecx; jnz 1b; ret` in a frame, and adds `line` to the perf map. */
KEEP void generate(const char *line, void (*function)(void), void *writable) {
    static const char code[] = "\x55\x48\x89\xe5\xb9\x00\x00\x20\x00\xff\xc9\x75\xfc\x5d\xc3";
    memcpy(writable ? writable : function, code, sizeof code);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    int map = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK, 0644);
    dprintf(map, "not a line\n\xff\xfe\n\n%lx %zx %s\n", (unsigned long)function, sizeof code, line);
    close(map);
    FOR_CPU_SECONDS(0.4) function();
}

/* As .NET does: one view of the code heap to run, and one to write, which goes on being filled. */
KEEP void generate_in(int heap) {
    size_t size = 32 << 20;
    ftruncate(heap, size);
    char *writable = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, heap, 0);
    void *function = mmap(0, size, PROT_READ | PROT_EXEC, MAP_SHARED, heap, 0);
    for (size_t at = 0; at < size; at += 4096) pwrite(heap, "\xcc", 1, at);
    generate("shared method", function, writable);
}

/* Calls itself through one of 16 generated trampolines at each level, so that no two stacks are alike. */
KEEP void descend(char *trampolines, long depth) {
    if (depth) ((void (*)(char *, long, void *))(trampolines + 8 * (rand() % 16)))(trampolines, depth - 1, descend);
    else BURN(3000);
    NO_TAIL_CALL();
}

/* Has many mappings, and then forks, renames itself and maps more, once its input has ended. */
KEEP void multiply_mappings(void) {
    char *pages = mmap(0, 8192 * 20000, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 20000; i++) mprotect(pages + 8192 * i, 4096, PROT_READ | PROT_EXEC);
    close(creat("ready", 0644));
    getchar();
    for (int i = 0; i < 300; i++) {
        prctl(PR_SET_NAME, i % 2 ? "odd" : "even");
        if (!vfork()) _exit(!executable_page(0));
        wait(0);
        BURN(1000000);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "plugins")) {
        for (int round = 0; round < 10; round++) with_alpha(), with_omega();
    } else if (!strcmp(argv[1], "library")) {
        call("./libalpha.so", "alpha", 60);
    } else if (!strcmp(argv[1], "reload")) {
        call("./plugin", "alpha", 0.3);
        system(argv[2]);
        void (*omega)(void) = dlsym(dlopen("./plugin", RTLD_NOW), "omega");
        system(argv[3]);
        FOR_CPU_SECONDS(0.6) omega();
    } else if (!strcmp(argv[1], "loaded")) {
        void (*alpha)(void) = dlsym(dlopen("./plugin", RTLD_NOW), "alpha");
        FOR_CPU_SECONDS(0.3) alpha();
        system(argv[2]);
        FOR_CPU_SECONDS(0.3) BURN(100000);
        _exit(0); /* The plugin's destructors may be gone. */
    } else if (!strcmp(argv[1], "threads")) {
        pthread_t thread;
        pthread_create(&thread, 0, relay, argv[2]);
        pthread_exit(0);
    } else if (!strcmp(argv[1], "memfd")) {
        int copy = memfd_create("payload", MFD_CLOEXEC);
        sendfile(copy, open(argv[2], O_RDONLY), 0, 1 << 30);
        fexecve(copy, argv + 2, environ);
    } else if (!strcmp(argv[1], "jit")) {
        generate("first method", executable_page(0), 0);
        generate("second method", executable_page(0), 0);
    } else if (!strcmp(argv[1], "jit-memfd")) {
        generate_in(memfd_create("heap", 0));
    } else if (!strcmp(argv[1], "jit-file")) {
        generate_in(open("heap", O_RDWR | O_CREAT, 0600));
    } else if (!strcmp(argv[1], "jit-unnamed")) {
        char *trampolines = executable_page(0);
        /* push %rbp; mov %rsp,%rbp; call *%rdx; pop %rbp; ret */
        for (int i = 0; i < 16; i++) memcpy(trampolines + 8 * i, "\x55\x48\x89\xe5\xff\xd2\x5d\xc3", 8);
        FOR_CPU_SECONDS(atof(argv[2])) for (int i = 0; i < 200; i++) descend(trampolines, 8);
    } else if (!strcmp(argv[1], "mappings")) {
        multiply_mappings();
    } else if (!strcmp(argv[1], "dlopen")) {
        return !dlopen(argv[2], RTLD_NOW);
    } else if (!strcmp(argv[1], "exits")) {
        for (int i = 0; i < 5000; i++) if (vfork()) wait(0); else _exit(0);
    } else if (!strcmp(argv[1], "jit-thread")) {
        generate("only method", page_from_a_thread(), 0);
    }
    return 0;
}
