// Runs for a few percent of the time, in NAME, until it is killed.
//   jit       also calls generated code
//   map FILE  maps FILE as code, once a file named `map` exists
//   locked    keeps its pages in memory
//   leak      keeps mapping code at new addresses, and unmapping it
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) void NAME(void) {
    for (int i = 0; i < 1000000; i++) sink++;
}

static void *generate(void) {
    // Links a frame, and calls its argument.
#if defined(__x86_64__)
    const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    return page;
}

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    if (!strcmp(mode, "locked") && mlockall(MCL_CURRENT)) return 1;
    void (*generated)(void (*)(void)) = strcmp(mode, "jit") ? 0 : generate();
    int file = strcmp(mode, "map") ? -1 : open(arguments[2], O_RDONLY), has_mapped = 0;
    for (char *next = (char *)(1L << 36);; usleep(20000)) {
        generated ? generated(NAME) : NAME();
        if (file >= 0 && !has_mapped && access("map", F_OK) == 0)
            has_mapped = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED;
        for (int i = 0; i < 100 && !strcmp(mode, "leak"); i++, next += 1 << 17)
            munmap(mmap(next, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    }
}
