/* borrowed SECONDS: main -> caller -> borrower -> callee. `borrower` saves the frame pointer just
 * as a frame record would, and then loads it with data: the address of main's record. Believing
 * the walk would give a stack that reaches the start, and has lost frames without a trace. */
#include <stdlib.h>

#include "spin.h"

void borrower(void (*work)(void));

__asm__(".text\n"
        ".globl borrower\n"
        ".type borrower, %function\n"
        "borrower: .cfi_startproc\n"
#ifdef __aarch64__
        "  stp x29, x30, [sp, -16]!\n"
        "  .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
        "  ldr x29, [x29]\n"
        "  blr x0\n"
        "  ldp x29, x30, [sp], 16\n"
        "  .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"
#else
        "  push %rbp\n"
        "  .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov (%rbp), %rbp\n"
        "  call *%rdi\n"
        "  pop %rbp\n"
        "  .cfi_def_cfa_offset 8; .cfi_restore %rbp\n"
#endif
        "  ret\n"
        "  .cfi_endproc\n"
        ".size borrower, . - borrower\n");

KEEP void callee(void) { BURN(2000000); }
KEEP void caller(void) { borrower(callee); NO_TAIL_CALL(); }

int main(int argc, char **argv) {
    FOR_CPU_SECONDS(atof(argv[1])) caller();
    return 0;
}
