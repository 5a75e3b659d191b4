/* lost_stack SECONDS: spins in generated code that has garbage for a frame pointer. Prints its address. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

#if defined(__x86_64__)
/* push %rbp; push $1; pop %rbp; 1: dec %edi; jnz 1b; pop %rbp; ret */
static const unsigned char CODE[] = {0x55, 0x6a, 0x01, 0x5d, 0xff, 0xcf, 0x75, 0xfc, 0x5d, 0xc3};
#else
/* mov x1, x29; mov x29, #1; 1: subs w0, w0, #1; b.ne 1b; mov x29, x1; ret */
static const unsigned CODE[] = {0xaa1d03e1, 0xd280003d, 0x71000400, 0x54ffffe1, 0xaa0103fd, 0xd65f03c0};
#endif

int main(int argc, char **argv) {
    char *code = mmap(NULL, sizeof CODE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    printf("%p\n", code);
    fflush(stdout);
    FOR_CPU_SECONDS(atof(argv[1])) ((void (*)(int))code)(50000000);
}
