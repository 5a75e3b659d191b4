/* subroutines NAME SECONDS: main -> caller -> routine -> NAME, in x86-64 assembly as OpenSSL writes
 * it. `routine` realigns the stack and keeps its frame's address in %rax across the call. Its
 * subroutines follow no calling convention, and their unwind entries say nothing. */
#include <stdlib.h>
#include <string.h>

#include "spin.h"

void routine(void (*subroutine)(void));
void sparing(void), spilling(void), misleading(void);

#define FUNCTION(name, body)                                                          \
    __asm__(".text\n .globl " #name "\n .type " #name ", @function\n" #name ":\n"     \
            ".cfi_startproc\n" body "\n ret\n .cfi_endproc\n .size " #name ", . - " #name)
#define SPIN "mov $2000000, %ecx\n 1: dec %ecx\n jnz 1b\n"

FUNCTION(routine,
         "mov %rsp, %rax\n .cfi_def_cfa_register %rax\n"
         "push %rbp\n .cfi_offset %rbp, -16\n"
         "sub $64, %rsp\n and $-64, %rsp\n"
         "call *%rdi\n"
         "mov -8(%rax), %rbp\n .cfi_restore %rbp\n"
         "mov %rax, %rsp\n .cfi_def_cfa_register %rsp");

FUNCTION(sparing, SPIN);

/* This store is into the frame of `routine`, and saves nothing. */
FUNCTION(spilling, "xor %ebp, %ebp\n mov %rbp, 16(%rsp)\n" SPIN);

/* Meanwhile %rax is the frame of `caller`, which would give a whole stack without it. */
FUNCTION(misleading, "mov %rax, %r10\n lea 8(%rbp), %rax\n" SPIN "mov %r10, %rax");

KEEP void caller(void (*subroutine)(void)) { routine(subroutine); NO_TAIL_CALL(); }

int main(int argc, char **argv) {
#define SUBROUTINE(name) if (!strcmp(argv[1], #name)) FOR_CPU_SECONDS(atof(argv[2])) caller(name);
    SUBROUTINE(sparing) SUBROUTINE(spilling) SUBROUTINE(misleading)
    return 0;
}
