#include "shared/base/peers.h"

#include <sys/eventfd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

static void note(const char *address)
{
    struct addrinfo *all;
    const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST };
    ck_assert_int_eq(getaddrinfo(address, NULL, &hints, &all), 0);
    peers_note_all(all);
    freeaddrinfo(all);
}

TEST(each_address_that_a_run_could_reach_is_kept_once_while_somebody_watches)
{
    static const char *const addresses[] = { "192.0.2.2", "127.0.0.2",        "2001:db8::1",
                                             "192.0.2.2", "::ffff:192.0.2.3", "::ffff:127.0.0.1" };
    AUTO_CLOSE int wake_fd = eventfd(0, EFD_NONBLOCK);
    note("192.0.2.1");
    peers_watch(wake_fd);
    for (size_t i = 0; i < ARRAY_LENGTH(addresses); i++)
        note(addresses[i]);

    AUTO_STRINGS struct strings taken = { 0 };
    peers_take(&taken);
    peers_take(&taken);
    peers_watch(-1);
    AUTO_FREE char *text = strings_join(&taken, " ");
    ck_assert_str_eq(text, "192.0.2.2 192.0.2.3");
    ck_assert_int_eq(eventfd_read(wake_fd, &(eventfd_t){ 0 }), 0);
}
