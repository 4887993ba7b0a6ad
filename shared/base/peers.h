/* The IPv4 addresses of the servers that this process deals with. Kafka's and Redis's clients note
 * each before they connect to it, from any thread. The list belongs to the process, as a thread of
 * librdkafka may outlive every object of ours. */
#pragma once

#include <netdb.h>

#include "shared/base/strings.h"

/* From now on notes are kept, and each is signalled on the eventfd. With -1 they no longer are. */
void peers_watch(int wake_fd);

/* Both pass over loopback and IPv6, but take an IPv4 address that is written as IPv6. */
void peers_note(const struct sockaddr *address);
void peers_note_all(const struct addrinfo *addresses);

/* Adds the addresses that were noted since the last call, each once. */
void peers_take(struct strings *addresses);
