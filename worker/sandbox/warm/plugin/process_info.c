#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/warm/plugin/plugin.h"

#define RESIDENT_BYTES_MAX (64 * MIB)

/* As proc(5) numbers the fields of /proc/self/stat. */
enum stat_field {
    STAT_STATE = 3,
    STAT_THREADS = 20,
    STAT_RESIDENT_PAGES = 24,
    STAT_START_CODE = 26,
    STAT_END_CODE = 27,
    STAT_START_STACK = 28,
    STAT_START_DATA = 45,
    STAT_END_DATA = 46,
    STAT_START_BRK = 47,
};

static struct prctl_mm_map layout;

static uint64_t field(const struct strings *fields, enum stat_field number)
{
    size_t index = number - STAT_STATE;
    return index < fields->count ? strtoull(fields->items[index], NULL, 10) : 0;
}

int process_info_prepare(struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_STRINGS struct strings fields = { 0 };
    if (file_read(AT_FDCWD, "/proc/self/stat", 4 * KIB, &text, err) < 0)
        return -1;
    const char *name_end = strrchr(buffer_text(&text), ')');
    strings_add_split(&fields, name_end ? name_end + 1 : "", ' ');
    if (field(&fields, STAT_THREADS) != 1)
        return error_set(err, ERR_SYSTEM, "it starts threads, which a fork would lack");
    if (field(&fields, STAT_RESIDENT_PAGES) * (uint64_t)getpagesize() > RESIDENT_BYTES_MAX)
        return error_set(err, ERR_SYSTEM, "it starts with more than %zu MB",
                         RESIDENT_BYTES_MAX / MIB);

    layout = (struct prctl_mm_map){
        .start_code = field(&fields, STAT_START_CODE),
        .end_code = field(&fields, STAT_END_CODE),
        .start_data = field(&fields, STAT_START_DATA),
        .end_data = field(&fields, STAT_END_DATA),
        .start_brk = field(&fields, STAT_START_BRK),
        .start_stack = field(&fields, STAT_START_STACK),
        .exe_fd = UINT32_MAX,
    };
    return 0;
}

/* A kernel without CONFIG_CHECKPOINT_RESTORE refuses, and goes on showing the parent's. */
void process_info_change(const struct step_spec *step)
{
    environ = step->environment.items;
    layout.arg_start = (uintptr_t)step->argv.items[0];
    layout.arg_end = layout.env_start = layout.arg_start + strings_bytes(&step->argv);
    layout.env_end = layout.env_start + strings_bytes(&step->environment);
    layout.brk = (uintptr_t)sbrk(0);
    prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout, 0);
}
