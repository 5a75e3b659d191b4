/* moved CASE SECONDS: code that is not where it was mapped. x86-64. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define HUGE_PAGE (2ul << 20)
#define MOVED KEEP __attribute__((section("moved")))
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* The leaf has no frame, so without unwind data its caller would go missing. */
static volatile long sink;
MOVED __attribute__((aligned(HUGE_PAGE))) void leaf(void) { for (long i = 0; i < 1000000; i++) sink = i; }
KEEP void unmoved(void) { BURN(20000000); }
static void (*volatile busy)(void) = leaf;
MOVED void middle(void) { busy(); NO_TAIL_CALL(); }
MOVED void outer(double seconds) { FOR_CPU_SECONDS(seconds) middle(); }
__asm__(".pushsection moved,\"ax\"\n.subsection 1\n.balign 0x200000\n.popsection");

static void *copy_of(const void *bytes, size_t length, size_t room) {
    return memcpy(mmap(0, room, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), bytes, length);
}

/* Has generated code take the place of a library's function. The kernel reports neither step. */
KEEP void after_unload(double seconds) {
    static const char loop[] = "\x55\x48\x89\xe5\xb9\x00\x00\x20\x00\xff\xc9\x75\xfc\x5d\xc3";
    void *library = dlopen("./libalpha.so", RTLD_NOW);
    void (*function)(void) = dlsym(library, "alpha");
    size_t offset = (size_t)function % 4096;
    char *code = copy_of("", 0, 8192);
    memcpy(code + offset, loop, sizeof loop);
    mprotect(code, 8192, PROT_READ | PROT_EXEC);
    FOR_CPU_SECONDS(0.1) function();
    dlclose(library);
    mremap(code, 8192, 8192, MREMAP_MAYMOVE | MREMAP_FIXED, (char *)function - offset);
    FOR_CPU_SECONDS(seconds) function();
}

/* As above, but the generated code is only ever a caller, and calls from where `relay` did. */
KEEP void relayed(double seconds) {
    static const char calls[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
    void *library = dlopen("./librelay.so", RTLD_NOW);
    void (*relay)(void (*)(void)) = dlsym(library, "relay");
    size_t offset = (size_t)relay % 4096;
    char *code = memset(copy_of("", 0, 4096), 0xcc, 4096);
    memcpy(code + offset, calls, sizeof calls - 1);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    dlclose(library);
    mremap(code, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, (char *)relay - offset);
    FOR_CPU_SECONDS(seconds) relay(unmoved);
}

int main(int argc, char **argv) {
    char *text = (char *)leaf, *copy = copy_of(text, HUGE_PAGE, HUGE_PAGE);
    if (!strcmp(argv[1], "unloaded")) {
        after_unload(atof(argv[2]));
        return 0;
    } else if (!strcmp(argv[1], "relayed")) {
        relayed(atof(argv[2]));
        return 0;
    } else if (!strcmp(argv[1], "mremap")) {
        mprotect(copy, HUGE_PAGE, PROT_READ | PROT_EXEC);
        mremap(copy, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, text);
    } else if (!strcmp(argv[1], "mprotect")) {
        memcpy(mmap(text, HUGE_PAGE, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), copy, HUGE_PAGE);
        mprotect(text, HUGE_PAGE, PROT_READ | PROT_EXEC);
    } else if (!strncmp(argv[1], "filled-late", 11)) {
        if (strstr(argv[1], "callers")) busy = unmoved;
        mmap(text, HUGE_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, ANONYMOUS | MAP_FIXED, -1, 0);
        usleep(50000);
        memcpy(text, copy, HUGE_PAGE);
    }
    outer(atof(argv[2]));
    return 0;
}
