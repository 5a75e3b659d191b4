/* in_bpf NAME: loads a BPF program of that name, says so, and test-runs it until killed.
 * The program is attached to nothing. */
#include <errno.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct bpf_insn count_up[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K},
        {.code = BPF_ALU64 | BPF_ADD | BPF_K, .imm = 1},
        {.code = BPF_JMP | BPF_JLT | BPF_K, .off = -2, .imm = 1000},
        {.code = BPF_JMP | BPF_EXIT},
    };
    static union bpf_attr load, run;
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insns = (unsigned long)count_up;
    load.insn_cnt = sizeof count_up / sizeof *count_up;
    load.license = (unsigned long)"Dual MIT/GPL";
    strncpy(load.prog_name, argv[1], sizeof load.prog_name - 1);
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    if (program < 0) return perror("load"), 1;
    puts("loaded");
    fflush(stdout);

    static char packet[64];
    run.test.prog_fd = program;
    run.test.data_in = (unsigned long)packet;
    run.test.data_size_in = sizeof packet;
    run.test.repeat = 1000;
    while (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) == 0 || errno == EINTR) {}
    return perror("run"), 1;
}
