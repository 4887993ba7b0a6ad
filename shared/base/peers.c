#include "shared/base/peers.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/eventfd.h>

static struct {
    pthread_mutex_t lock; /* Guards the rest. */
    int wake_fd;
    struct strings noted;
} peers = { PTHREAD_MUTEX_INITIALIZER, .wake_fd = -1 };

void peers_watch(int wake_fd)
{
    pthread_mutex_lock(&peers.lock);
    peers.wake_fd = wake_fd;
    strings_done(&peers.noted);
    pthread_mutex_unlock(&peers.lock);
}

static bool find_ipv4(const struct sockaddr *address, struct in_addr *ret_ipv4)
{
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    if (address->sa_family == AF_INET)
        *ret_ipv4 = four->sin_addr;
    else if (address->sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&six->sin6_addr))
        ret_ipv4->s_addr = six->sin6_addr.s6_addr32[3];
    else
        return false;
    return true;
}

void peers_note(const struct sockaddr *address)
{
    struct in_addr ipv4;
    char text[INET_ADDRSTRLEN];
    if (!find_ipv4(address, &ipv4) || ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return;
    inet_ntop(AF_INET, &ipv4, text, sizeof text);
    pthread_mutex_lock(&peers.lock);
    if (peers.wake_fd >= 0 && !strings_contain(&peers.noted, text)) {
        strings_add(&peers.noted, text);
        eventfd_write(peers.wake_fd, 1);
    }
    pthread_mutex_unlock(&peers.lock);
}

void peers_note_all(const struct addrinfo *addresses)
{
    for (; addresses; addresses = addresses->ai_next)
        peers_note(addresses->ai_addr);
}

void peers_take(struct strings *addresses)
{
    pthread_mutex_lock(&peers.lock);
    strings_add_all(addresses, &peers.noted);
    strings_done(&peers.noted);
    pthread_mutex_unlock(&peers.lock);
}
