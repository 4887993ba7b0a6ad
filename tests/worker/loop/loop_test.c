#include "worker/loop/loop.h"

#include <sys/eventfd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

#define HOUR_MS 3600000

/* Task N writes the Nth letter to the journal. `stop` ends the loop. */
static struct loop *loop;
static struct task tasks[4];
static struct buffer journal;

static void note(struct task *task)
{
    buffer_add_char(&journal, (char)('a' + (task - tasks)));
}

static void on_stop(struct task *task __attribute__((unused)))
{
    loop_stop(loop);
}

static struct task stop = { .run = on_stop };

static void begin(void)
{
    struct error err;
    ASSERT_OK(loop_new(&loop, &err));
    for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++)
        tasks[i] = (struct task){ .run = note };
}

static void run_and_expect(const char *expected)
{
    struct error err;
    ASSERT_OK(loop_run(loop, &err));
    ck_assert_str_eq(buffer_text(&journal), expected);
    buffer_done(&journal);
}

TEST(tasks_run_later_once_and_in_order)
{
    begin();
    struct list waiting = { 0 };
    list_append(&waiting, &tasks[0].link);
    loop_post(loop, &tasks[2]);
    loop_post(loop, &tasks[1]);
    loop_post(loop, &tasks[2]);
    loop_post(loop, NULL);
    loop_post_all(loop, &waiting);
    loop_post(loop, &stop);
    loop_post(loop, &tasks[3]);
    ck_assert_uint_eq(journal.size, 0);
    run_and_expect("cba");

    ck_assert(task_is_waiting(&tasks[3]) && !task_is_waiting(&tasks[0]));
    loop_post(loop, &stop);
    run_and_expect("d");
    loop_free(loop);
}

/* These are all overdue, by hours, so the machine's speed cannot change their order. */
TEST(timers_run_in_the_order_that_they_are_due)
{
    begin();
    loop_post_after(loop, &tasks[2], -2 * HOUR_MS);
    loop_post_after(loop, &tasks[0], -4 * HOUR_MS);
    loop_post_after(loop, &tasks[3], -1 * HOUR_MS);
    loop_post_after(loop, &tasks[1], -3 * HOUR_MS);
    loop_post_after(loop, &stop, 2);
    run_and_expect("abcd");
    loop_free(loop);
}

TEST(a_task_waits_in_one_place_until_it_is_cancelled)
{
    begin();
    loop_post_after(loop, &tasks[0], HOUR_MS);
    loop_post(loop, &tasks[0]);
    loop_post(loop, &tasks[1]);
    loop_post_after(loop, &tasks[1], HOUR_MS);
    loop_post(loop, &tasks[2]);
    task_cancel(&tasks[2]);
    loop_post_after(loop, &tasks[3], 0);
    task_cancel(&tasks[3]);
    loop_post_after(loop, &stop, 2);
    run_and_expect("a");
    ck_assert(task_is_waiting(&tasks[1]));
    loop_free(loop);
}

static void on_ready(struct watch *watch __attribute__((unused)))
{
    buffer_add_char(&journal, 'w');
    loop_stop(loop);
}

TEST(a_watch_hears_only_the_events_that_it_asks_for)
{
    begin();
    AUTO_CLOSE int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    struct watch watch = { on_ready, fd };
    static const uint32_t events[] = { EPOLLIN, EPOLLOUT, 0 };
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++) {
        ck_assert_int_eq(loop_watch(loop, &watch, events[i]), 0);
        loop_post(loop, &stop);
        run_and_expect(events[i] == EPOLLOUT ? "w" : "");
    }
    loop_free(loop);
}

struct spinner {
    struct task task;
    struct watch watch;
};

static void spin(struct task *task)
{
    eventfd_write(CONTAINER_OF(task, struct spinner, task)->watch.fd, 1);
    loop_post(loop, task);
}

TEST(a_task_that_posts_itself_does_not_starve_descriptors)
{
    begin();
    AUTO_CLOSE int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    struct spinner spinner = { .task = { .run = spin }, .watch = { on_ready, fd } };
    ck_assert_int_eq(loop_watch(loop, &spinner.watch, EPOLLIN), 0);
    loop_post(loop, &spinner.task);
    run_and_expect("w");
    loop_free(loop);
}

TEST(a_regular_file_cannot_be_watched_and_does_no_harm)
{
    begin();
    AUTO_CLOSE int fd = open("Makefile", O_RDONLY | O_CLOEXEC);
    int cause = loop_watch(loop, &(struct watch){ on_ready, fd }, EPOLLIN) < 0 ? errno : 0;
    ck_assert_int_eq(cause, EPERM);
    loop_post(loop, &stop);
    run_and_expect("");
    loop_free(loop);
}

TEST(the_loop_ends_with_the_first_failure)
{
    begin();
    struct error err;
    ck_assert_int_eq(loop_watch(loop, &(struct watch){ on_ready, -1 }, EPOLLIN), -1);
    loop_fail(loop, &(struct error){ ERR_USAGE, .message = "a consequence" });
    ASSERT_FAILS(loop_run(loop, &err), ERR_SYSTEM, "cannot watch a descriptor");
    loop_free(loop);
}
