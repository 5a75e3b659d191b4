/* subroutines NAME SECONDS: main -> outer -> caller -> call_NAME -> NAME, in x86-64 assembly as
 * OpenSSL writes it. Its subroutines follow no calling convention. Several of them point a register
 * at a frame further up, so that believing it would give a whole stack without `caller`. */
#include <stdlib.h>
#include <string.h>

#include "spin.h"

#define FUNCTION(name, body)                                                      \
    void name(void);                                                              \
    __asm__(".text\n .globl " #name "\n .type " #name ", @function\n" #name ":\n" \
            ".cfi_startproc\n" body "\n .cfi_endproc\n .size " #name ", . - " #name);
#define SPIN "mov $2000000, %ecx\n 1: dec %ecx\n jnz 1b\n"

/* The caller realigns the stack, and keeps its frame's address in %rax across the call. */
#define UNDER_RAX(name, body)                                          \
    FUNCTION(name, body)                                               \
    FUNCTION(call_##name,                                              \
             "mov %rsp, %rax\n .cfi_def_cfa_register %rax\n"           \
             "push %rbp\n .cfi_offset %rbp, -16\n"                     \
             "sub $64, %rsp\n and $-64, %rsp\n mov %rax, (%rsp)\n"     \
             "call " #name "\n"                                        \
             "mov (%rsp), %rax\n mov -8(%rax), %rbp\n .cfi_restore %rbp\n" \
             "mov %rax, %rsp\n .cfi_def_cfa_register %rsp\n ret")

/* The caller links its frame as usual. */
#define UNDER_RBP(name, body)                                          \
    FUNCTION(name, body)                                               \
    KEEP void call_##name(void) { volatile char room[32]; room[0] = 0; name(); NO_TAIL_CALL(); }

UNDER_RAX(sparing, SPIN "ret")
UNDER_RAX(spilling, "lea 1(%rsi), %rbp\n mov %rbp, 16(%rsp)\n" SPIN "ret")
UNDER_RAX(misleading, "lea 8(%rbp), %rax\n" SPIN "ret")
UNDER_RAX(jumping, "lea 8(%rbp), %rax\n jmp sparing")
UNDER_RBP(in_callers_frame, "mov %rbp, 8(%rsp)\n mov (%rbp), %rbp\n" SPIN "mov 8(%rsp), %rbp\n ret")
UNDER_RBP(in_red_zone, "mov %rbp, -8(%rsp)\n .cfi_offset %rbp, -16\n mov (%rbp), %rbp\n" SPIN
                       "mov -8(%rsp), %rbp\n .cfi_restore %rbp\n ret")

KEEP void caller(void (*call)(void)) { call(); NO_TAIL_CALL(); }
KEEP void outer(void (*call)(void)) { caller(call); NO_TAIL_CALL(); }

int main(int argc, char **argv) {
#define CASE(name) if (!strcmp(argv[1], #name)) FOR_CPU_SECONDS(atof(argv[2])) outer(call_##name);
    CASE(sparing) CASE(spilling) CASE(misleading) CASE(jumping)
    CASE(in_callers_frame) CASE(in_red_zone)
    return 0;
}
