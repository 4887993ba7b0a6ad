/* Plans that join a sandbox, on the real launcher. Each test runs as root and without root. */
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/files/entry_stream.h"
#include "tests/support/test.h"
#include "worker/executor/sandbox.h"
#include "worker/sandbox/backend.h"
#include "worker/sandbox/launcher_program.h"

#define NOBODY 65534
#define TREE "0000000000000000000000000000000000000000000000000000000000000000"
/* Shell: waits until the file exists. */
#define AWAIT(file) "until test -e " file "; do sleep 0.01; done; "
/* Shell: waits until a forked shell has become `sleep SECONDS`. */
#define AWAIT_SLEEPER(seconds)                                                                     \
    "until grep -qsxz " #seconds " /proc/*/cmdline; do sleep 0.01; done; "
/* Shell: the arguments of all `sleep` processes that are there for long. Others may end meanwhile.
 */
#define SLEEPERS "grep -hsxz '90[0-9]' /proc/[0-9]*/cmdline | sort -z | xargs -0"

struct job {
    struct plan plan;
    struct execution execution;
    struct task done;
    bool is_done;
    struct link link;
};

static struct {
    bool is_root;
    char store[32];
    struct backend backend;
    struct loop *loop;
    struct sandboxes *sandboxes;
    struct list jobs;
    struct job *holder;
} site;

static void on_done(struct task *task)
{
    CONTAINER_OF(task, struct job, done)->is_done = true;
    loop_stop(site.loop);
}

static struct job *job_new(void)
{
    static const struct limits limits = { {
        [LIMIT_TIMEOUT_SECONDS] = 30,
        [LIMIT_MEMORY_MB] = 64,
        [LIMIT_DISK_MB] = 16,
        [LIMIT_CPU_CORES] = 1,
        [LIMIT_MAX_PROCESSES] = 200,
    } };
    struct job *job = NEW(struct job);
    plan_init(&job->plan, &limits, TREE);
    job->done.run = on_done;
    job->execution = (struct execution){ .plan = &job->plan, .done = &job->done };
    list_append(&site.jobs, &job->link);
    return job;
}

static struct step *add_shell(struct job *job, const char *script)
{
    struct step *step = plan_add_command(&job->plan, WORKSPACE_PATH, "/usr/bin/python3");
    strings_add_split(&step->spec.argv, "bash -c", ' ');
    strings_add(&step->spec.argv, script);
    return step;
}

static struct job *start(struct job *job)
{
    job->execution.joins = &site.holder->execution;
    sandbox_execute(site.sandboxes, &job->execution);
    return job;
}

static struct job *start_shell(const char *script)
{
    struct job *job = job_new();
    add_shell(job, script);
    return start(job);
}

static const struct outcome *await(struct job *job)
{
    while (!job->is_done)
        ck_assert_int_eq(loop_run(site.loop, &(struct error){ 0 }), 0);
    return &job->execution.outcome;
}

/* What the last step has printed, which must have succeeded. */
static const char *output_of(struct job *job)
{
    const struct outcome *outcome = await(job);
    ck_assert_msg(outcome->end.error.code == ERR_NONE, "%s", outcome->end.error.message);
    const struct step_outcome *step = &outcome->steps[job->plan.step_count - 1];
    ck_assert_msg(outcome->step_count == job->plan.step_count && step->exit.code == 0, "%d: %s",
                  (int)step->exit.code, buffer_text(&step->errors.bytes));
    return buffer_text(&step->output.bytes);
}

static const char *shell(const char *script)
{
    return output_of(start_shell(script));
}

static struct job *start_snapshot(void)
{
    struct job *job = job_new();
    plan_add_helper(&job->plan, STEP_SNAPSHOT, "10000000", WORKSPACE_PATH);
    return start(job);
}

/* Gives "PATH=CONTENT " for each small file, and "PATH " for any other entry. */
static char *snapshot(void)
{
    struct job *job = start_snapshot();
    const char *bytes = output_of(job);
    AUTO_STREAM FILE *in =
        fmemopen((char *)bytes, job->execution.outcome.steps[0].output.bytes.size, "r");
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_ENTRY struct entry entry = { 0 };
    while (entry_stream_next(in, &entry, &(struct error){ 0 }) > 0) {
        char content[32] = "";
        if (entry.size < (int64_t)sizeof content)
            ck_assert_uint_eq(fread(content, 1, (size_t)entry.size, in), (size_t)entry.size);
        else
            fseek(in, entry.size, SEEK_CUR);
        buffer_printf(&text, "%s%s%s ", entry.path, *content ? "=" : "", content);
    }
    return string_copy(buffer_text(&text));
}

static _Noreturn void become_launcher(int control_fd, const char *backend)
{
    char *environment[] = {
        string_format(FLAG_STORE "%s", site.store),
        string_format("--backend=%s", backend),
        "--strictness=permissive",
        "--log-level=error",
        "--first-uid=1900000000",
        "--python=/usr/bin/python3",
        "--warm-python=1",
        NULL,
    };
    int program_fd = fcntl(launcher_program_open(), F_DUPFD_CLOEXEC, 100);
    if (dup2(fcntl(control_fd, F_DUPFD_CLOEXEC, 100), CONTROL_FD) >= 0 &&
        close_range(CONTROL_FD + 1, 99, 0) == 0 &&
        (site.is_root || geteuid() != 0 ||
         (setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0)))
        fexecve(program_fd, (char *[]){ "runfleet-worker", NULL }, environment);
    _exit(EXIT_FAILED);
}

static void site_open(bool is_root, const char *backend)
{
    struct error err;
    site.is_root = is_root;
    signal(SIGPIPE, SIG_IGN);
    strcpy(site.store, "/tmp/runfleet-joins-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(site.store));
    static const char *const names[] = { "", TREE, TREE "/changed", TREE "/gone" };
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        AUTO_FREE char *path = string_format("%s/%s", site.store, names[i]);
        if (i >= 2)
            test_write(site.store, names[i], "old");
        else
            mkdir(path, 0755);
        ck_assert_int_eq(geteuid() == 0 ? chown(path, NOBODY, NOBODY) : 0, 0);
    }

    AUTO_CLOSE int theirs = -1;
    ASSERT_OK(backend_make_pair(&site.backend.control_fd, &theirs, &err));
    site.backend.grants_fd = -1;
    if ((site.backend.pid = fork()) == 0)
        become_launcher(theirs, backend);
    fd_close(&theirs);
    AUTO_MESSAGE struct message ready = { 0 };
    ck_assert_int_eq(message_receive(site.backend.control_fd, &ready), 1);
    ck_assert_msg(ready.ready.code == ERR_NONE, "%s", ready.ready.message);
    ASSERT_OK(loop_new(&site.loop, &err));
    site.sandboxes = sandboxes_new(site.loop, site.backend.control_fd);
    site.holder = job_new();
    site.holder->plan.sandbox.is_joinable = true;
    sandbox_execute(site.sandboxes, &site.holder->execution);
}

/* Hangs up as a worker that dies would. The launcher ends only once nothing of a run is left. */
static void site_close(void)
{
    sandboxes_free(site.sandboxes);
    backend_done(&site.backend);
    ck_assert_int_eq(access(site.store, F_OK), -1);
    for (struct job *job; (job = LIST_POP(&site.jobs, struct job, link));) {
        task_cancel(&job->done);
        outcome_done(&job->execution.outcome);
        plan_done(&job->plan);
        free(job);
    }
    loop_free(site.loop);
}

#define WHY_SKIPPED "it takes root to start the launcher both with and without root"
#define TEST_JOINS(name)                                                                           \
    static void name##_body(void);                                                                 \
    TEST_LOOP(name, geteuid() == 0 ? 2 : 0, WHY_SKIPPED)                                           \
    {                                                                                              \
        site_open(_i == 0, "native");                                                              \
        name##_body();                                                                             \
        site_close();                                                                              \
    }                                                                                              \
    static void name##_body(void)

TEST_JOINS(background_processes_outlast_their_step_and_their_later_output_is_dropped)
{
    ck_assert_str_eq(shell("sleep 901 & nohup sleep 902 & setsid sleep 903 & "
                           "(" AWAIT("/tmp/go") "head -c 3000000 /dev/zero && echo late >&2 && "
                                                "touch ~/printed) & echo first"),
                     "first\n");
    shell(AWAIT_SLEEPER(901) AWAIT_SLEEPER(902) AWAIT_SLEEPER(903));
    struct job *second = start_shell("touch /tmp/go; " AWAIT("~/printed") SLEEPERS);
    ck_assert_str_eq(output_of(second), "901 902 903\n");
    ck_assert_uint_eq(await(second)->steps[0].errors.printed_bytes, 0);
    ck_assert_uint_eq(strlen(shell("seq 100000")), 588895);
    ck_assert_str_eq(shell("python3 -I -c 'print(6 * 7)' >/dev/stdout"), "42\n");
}

TEST_JOINS(a_step_that_never_stops_printing_in_the_background_still_ends)
{
    ck_assert_int_eq(await(start_shell("yes & sleep 0.02; exit 3"))->steps[0].exit.code, 3);
}

TEST_JOINS(a_timeout_or_a_stop_ends_all_of_that_step_and_nothing_else)
{
    struct job *beside = start_shell("sleep 901 & " AWAIT("/tmp/end") "echo alive");
    struct job *stopped = start_shell("(setsid sleep 902 &); sleep 903");
    struct job *late = job_new();
    add_shell(late, "sleep 904 &");
    add_shell(late, "(setsid sleep 905 &); sleep 906")->spec.timeout_ms = 300;
    ck_assert(await(start(late))->steps[1].exit.timed_out);
    shell(AWAIT_SLEEPER(901) AWAIT_SLEEPER(902) AWAIT_SLEEPER(903) AWAIT_SLEEPER(904));
    sandbox_stop(&stopped->execution);
    ck_assert_int_eq(await(stopped)->steps[0].exit.signal, SIGKILL);
    ck_assert_str_eq(shell(SLEEPERS "; touch /tmp/end"), "901 904\n");
    ck_assert_str_eq(output_of(beside), "alive\n");
}

static void hear_nothing(struct console *console, bool is_errors, struct slice bytes)
{
    (void)console, (void)is_errors, (void)bytes;
}

TEST_JOINS(a_signal_reaches_every_process_of_its_step)
{
    struct console console = { .hear = hear_nothing };
    struct job *job = job_new();
    job->execution.console = &console;
    add_shell(job, "(setsid bash -c 'trap \"touch /tmp/heard; exit\" TERM; "
                   "sleep 902 & wait' &); (trap '' TERM; exec sleep 903) & "
                   "trap '" AWAIT("/tmp/heard") "exit 7' TERM; touch /tmp/outer; wait");
    start(job);
    shell("sleep 901 & " AWAIT_SLEEPER(901) AWAIT_SLEEPER(902) AWAIT_SLEEPER(903)
              AWAIT("/tmp/outer"));
    ck_assert(sandbox_interrupt(&job->execution, SIGTERM));
    ck_assert_int_eq(await(job)->steps[0].exit.code, 7);
    ck_assert_str_eq(shell(SLEEPERS), "901\n");
}

/* The writer counts in `a` and then in `z`, and a large file lies between them in a snapshot. */
TEST_JOINS(a_snapshot_is_of_one_instant_and_the_writers_go_on)
{
    shell("rm changed gone; head -c 2000000 /dev/zero >m; sleep 901 & echo $! >/tmp/stopped; "
          "kill -STOP $!; for ((i = 1; ; i++)); do printf $i 1<>a; printf $i 1<>z; done & "
          "until test -s z; do :; done");
    long last = 0;
    for (int round = 0; round < 5; round++) {
        AUTO_FREE char *files = snapshot();
        long a = strtol(files + strlen("a="), NULL, 10);
        long z = strtol(strstr(files, "z=") + strlen("z="), NULL, 10);
        ck_assert_msg(z > last && (a == z || a == z + 1), "%s after %ld", files, last);
        last = z;
        shell("was=$(<z); while test $(<z) -le $was; do :; done");
    }
    ck_assert_str_eq(shell("cut -d' ' -f3 /proc/$(</tmp/stopped)/stat"), "T\n");
}

TEST_JOINS(a_shell_on_a_terminal_does_not_see_its_job_stopped_by_a_snapshot)
{
    struct job *live = job_new();
    add_shell(live,
              "set -m; bash -c 'touch /tmp/up; " AWAIT(
                  "/tmp/end") "'; echo status $?; "
                              "(" AWAIT("/tmp/go") "seq 50000 && touch /tmp/printed) & disown")
        ->spec.terminal = (struct terminal_size){ 24, 80 };
    struct console console = { .hear = hear_nothing, .is_open = true };
    live->execution.console = &console;
    start(live);
    shell(AWAIT("/tmp/up"));
    for (int round = 0; round < 5; round++) {
        struct job *both[] = { start_snapshot(), start_snapshot() };
        output_of(both[0]);
        output_of(both[1]);
    }
    shell("touch /tmp/end");
    ck_assert_str_eq(output_of(live), "status 0\r\n");
    shell("touch /tmp/go; " AWAIT("/tmp/printed"));
}

TEST_JOINS(snapshots_stay_right_when_they_are_taken_again_and_again)
{
    static const char *const rounds[][2] = {
        { "printf new >changed; rm gone; printf 1 >made", "changed=new made=1 " },
        { "printf old >changed; rm made", "changed=old " },
        { "printf old >gone", "changed=old gone=old " },
        { "mkdir d; mv changed gone d", "d d/changed=old d/gone=old " },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(rounds); i++) {
        shell(rounds[i][0]);
        AUTO_FREE char *files = snapshot();
        ck_assert_str_eq(files, rounds[i][1]);
    }
}

/* A snapshot that nobody reads waits, and keeps the sandbox frozen. */
static void hear_slowly(struct console *console, bool is_errors, struct slice bytes)
{
    (void)is_errors, (void)bytes;
    clock_sleep_ms(100);
    console->hear = hear_nothing;
}

TEST_JOINS(a_process_that_a_timer_wakes_fails_the_snapshot_and_all_are_thawed)
{
    shell("head -c 4000000 /dev/zero >m; (" AWAIT("/tmp/go") "touch /tmp/went) &");
    shell("python3 -c '\n"
          "import ctypes, signal, time\n"
          "libc, timer = ctypes.CDLL(None), ctypes.c_void_p()\n"
          "libc.timer_create(1, (ctypes.c_int * 16)(0, 0, signal.SIGCONT), ctypes.byref(timer))\n"
          "while True:\n"
          "    libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 0, 50000000), None)\n"
          "    open(\"/tmp/up\", \"w\").close()\n"
          "    time.sleep(0.01)' & " AWAIT("/tmp/up"));
    /* On a busy host the timer may run out just before the freeze, which then rightly holds. */
    const struct step_outcome *step = NULL;
    for (int round = 0; round < 20 && (!step || step->exit.code == 0); round++) {
        struct console console = { .hear = hear_slowly };
        struct job *job = job_new();
        job->execution.console = &console;
        plan_add_helper(&job->plan, STEP_SNAPSHOT, "10000000", WORKSPACE_PATH);
        step = await(start(job))->steps;
    }
    ck_assert_int_eq(step->exit.code, EXIT_FAILED);
    assert_contains(buffer_text(&step->errors.bytes), "did not stay stopped");
    shell("touch /tmp/go; " AWAIT("/tmp/went"));
}

TEST_JOINS(usage_and_limits_met_are_each_plans_own)
{
    const struct sandbox_end *heavy =
        &await(start_shell("python3 -c 'bytearray(30 << 20); sum(range(3000000))'"))->end;
    const struct sandbox_end *greedy = &await(start_shell("python3 -c 'b\"x\" * (99 << 20)'"))->end;
    const struct sandbox_end *light = &await(start_shell(":"))->end;
    ck_assert_int_gt(heavy->cpu_us, light->cpu_us);
    ck_assert_int_gt(heavy->peak_memory_bytes, 30 * MIB);
    ck_assert_int_eq(greedy->limits_met, greedy->has_cgroup ? MET_MEMORY : 0);
    ck_assert_int_eq(light->limits_met | light->oom_kills, 0);
    ck_assert_int_eq(light->isolation & ISOLATION_SECCOMP, ISOLATION_SECCOMP);
    ck_assert_int_eq(await(start_shell("cat /dev/zero >/tmp/all"))->end.limits_met, MET_DISK);
}

TEST_JOINS(a_step_that_kills_its_supervisor_takes_the_sandbox_along)
{
    const struct outcome *outcome = await(start_shell("kill -KILL $PPID"));
    if (site.is_root) {
        assert_contains(buffer_text(&outcome->steps[0].errors.bytes), "not permitted");
        return;
    }
    ck_assert_int_eq(outcome->end.error.code, ERR_SYSTEM);
    ck_assert(site.holder->execution.outcome.stopped);
    await(site.holder);
}

TEST_JOINS(closing_a_sandbox_fails_its_plans_and_the_next_one_starts_clean)
{
    struct job *running = start_shell("touch /tmp/up; sleep 901");
    shell(AWAIT("/tmp/up"));
    sandbox_stop(&site.holder->execution);
    ck_assert_int_eq(await(start_shell(":"))->end.error.code, ERR_ISOLATION_UNAVAILABLE);
    ck_assert_int_eq(await(site.holder)->end.error.code, ERR_NONE);
    ck_assert(running->is_done);
    ck_assert_int_eq(running->execution.outcome.end.error.code, ERR_SYSTEM);

    site.holder = job_new();
    site.holder->plan.sandbox.is_joinable = true;
    sandbox_execute(site.sandboxes, &site.holder->execution);
    struct job *unwanted = start_shell("touch /tmp/unwanted");
    sandbox_stop(&unwanted->execution);
    ck_assert_uint_eq(await(unwanted)->step_count, 0);
    ck_assert_str_eq(shell("ls /tmp; " SLEEPERS), "\n");
}

TEST(the_local_backend_says_why_it_keeps_no_sandbox)
{
    site_open(true, "local");
    const struct error *error = &await(start_shell(":"))->end.error;
    ck_assert_int_eq(error->code, ERR_ISOLATION_UNAVAILABLE);
    assert_contains(error->message, "leave out keep_alive_seconds");
    await(site.holder);
    site_close();
}
