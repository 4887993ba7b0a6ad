#include "worker/sandbox/isolation/setuid.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/syscall.h>

#define X32_BIT 0x40000000U

/* Since Linux 5.1 a new call has one number on all of these architectures. */
#define FCHMODAT2 452
static const struct mode_call recent_calls[] = {
    { FCHMODAT2, FCHMODAT2, 2, NO_ARGUMENT },
    { SYS_openat2, SYS_openat2, NO_ARGUMENT, NO_ARGUMENT },
    { SYS_io_uring_setup, SYS_io_uring_setup, NO_ARGUMENT, NO_ARGUMENT },
    { 0 },
};

const struct mode_call mode_calls[] = { { SYS_fchmod, 94, 1, NO_ARGUMENT },
                                        { SYS_fchmodat, 306, 2, NO_ARGUMENT },
                                        { SYS_mknodat, 297, 2, NO_ARGUMENT },
                                        { SYS_openat, 295, 3, 2 },
#ifdef SYS_open
                                        { SYS_chmod, 15, 1, NO_ARGUMENT },
                                        { SYS_creat, 8, 1, NO_ARGUMENT },
                                        { SYS_mknod, 14, 1, NO_ARGUMENT },
                                        { SYS_open, 5, 2, 1 },
#endif
                                        { 0 } };

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE 0 /* Nothing matches, so no run with a writable mount works. */
#endif

static void add(struct buffer *program, uint16_t code, uint32_t value, size_t if_true,
                size_t if_false)
{
    const struct sock_filter instruction = { code, (uint8_t)if_true, (uint8_t)if_false, value };
    buffer_add(program, &instruction, sizeof instruction);
}

static void load(struct buffer *program, size_t offset)
{
    add(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

/* Its lower half, as these architectures are little-endian. */
static void load_argument(struct buffer *program, int index)
{
    load(program, offsetof(struct seccomp_data, args) + (size_t)index * sizeof(uint64_t));
}

static void answer(struct buffer *program, uint32_t action)
{
    add(program, BPF_RET | BPF_K, action, 0, 0);
}

/* Runs `block`, which ends in an answer, if what was loaded equals `value`. Owns `block`. */
static void add_case(struct buffer *program, uint32_t value, struct buffer block)
{
    add(program, BPF_JMP | BPF_JEQ | BPF_K, value, 0, block.size / sizeof(struct sock_filter));
    buffer_add_slice(program, buffer_slice(&block));
    buffer_done(&block);
}

static struct buffer check_call(const struct mode_call *call)
{
    struct buffer block = { 0 };
    if (call->mode_argument == NO_ARGUMENT) {
        answer(&block, SECCOMP_RET_ERRNO | ENOSYS);
        return block;
    }
    if (call->flags_argument != NO_ARGUMENT) {
        load_argument(&block, call->flags_argument);
        add(&block, BPF_JMP | BPF_JSET | BPF_K, CREATING_FLAGS, 1, 0);
        answer(&block, SECCOMP_RET_ALLOW);
    }
    load_argument(&block, call->mode_argument);
    add(&block, BPF_JMP | BPF_JSET | BPF_K, S_ISUID | S_ISGID, 0, 1);
    answer(&block, SECCOMP_RET_ERRNO | EPERM);
    answer(&block, SECCOMP_RET_ALLOW);
    return block;
}

static struct buffer check_architecture(bool is_i386)
{
    struct buffer block = { 0 };
    load(&block, offsetof(struct seccomp_data, nr));
    add(&block, BPF_ALU | BPF_AND | BPF_K, ~X32_BIT, 0, 0);
    const struct mode_call *tables[] = { mode_calls, recent_calls };
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
        for (const struct mode_call *call = tables[i]; call->number; call++)
            add_case(&block, is_i386 ? call->i386_number : call->number, check_call(call));
    answer(&block, SECCOMP_RET_ALLOW);
    return block;
}

struct buffer setuid_filter(void)
{
    struct buffer program = { 0 };
    load(&program, offsetof(struct seccomp_data, arch));
    add_case(&program, OWN_ARCHITECTURE, check_architecture(false));
#if defined(__x86_64__)
    add_case(&program, AUDIT_ARCH_I386, check_architecture(true));
#endif
    answer(&program, SECCOMP_RET_KILL_PROCESS);
    return program;
}
