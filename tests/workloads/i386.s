# A 32-bit program that spins for about a second, without needing a 32-bit C library.
        .globl _start
_start: call spin
        mov $1, %eax
        xor %ebx, %ebx
        int $0x80
spin:   push %ebp
        mov %esp, %ebp
        mov $1500000000, %ecx
1:      dec %ecx
        jnz 1b
        pop %ebp
        ret
