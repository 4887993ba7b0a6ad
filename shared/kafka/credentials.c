#include "shared/kafka/credentials.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/settings/password.h"

static const char *const key_files[KAFKA_KEY_FILES_MAX + 1] = {
    "ssl.ca.location",  "ssl.certificate.location", "ssl.key.location",
    "ssl.crl.location", "ssl.keystore.location",
};
/* These are ours. Without the ending they are librdkafka's. */
static const char *const password_files[] = {
    "sasl.password.file",
    "ssl.key.password.file",
    "ssl.keystore.password.file",
    "sasl.oauthbearer.client.secret.file",
    NULL,
};

/* `ssl.ca.location` may also be a folder, or "probe" for the system's. */
static bool names_a_file(const char *location)
{
    struct stat status;
    return *location && !text_equal(location, "probe") &&
           !(stat(location, &status) == 0 && S_ISDIR(status.st_mode));
}

/* The copy is a file too: given as `ssl.certificate.pem`, a certificate loses its chain in old
 * librdkafka (its issue 3225). */
static int copy_key(struct kafka_credentials *credentials, const char *name, const char *path,
                    char **ret_property, struct error *err)
{
    AUTO_CLOSE int fd = file_copy_to_memory(path, KAFKA_KEY_FILE_BYTES_MAX, err);
    if (fd < 0)
        return -1;
    *ret_property = string_format("%s=/proc/self/fd/%d", name, fd);
    credentials->fds[credentials->count++] = fd_take(&fd);
    return 0;
}

static int insert_password(const char *name, const char *path, char **ret_property,
                           struct error *err)
{
    AUTO_FREE char *password = NULL;
    if (password_read(path, &password, err) < 0)
        return -1;
    *ret_property = string_format("%.*s=%s", (int)(strrchr(name, '.') - name), name, password);
    return 0;
}

int kafka_credentials_load(struct kafka_credentials *credentials, struct strings *properties,
                           struct error *err)
{
    for (size_t i = 0; i < properties->count; i++) {
        char **property = &properties->items[i];
        AUTO_FREE char *name = memory_copy(*property, strcspn(*property, "="));
        const char *path = *property + strlen(name) + 1;
        char *loaded = NULL;
        int status = 0;
        if (text_choice(name, password_files) >= 0)
            status = insert_password(name, path, &loaded, err);
        else if (text_choice(name, key_files) >= 0 && names_a_file(path))
            status = copy_key(credentials, name, path, &loaded, err);
        if (status < 0)
            return error_wrap(err, ERR_USAGE, "the Kafka property %s", name);
        if (loaded) {
            free(*property);
            *property = loaded;
        }
    }
    return 0;
}

void kafka_credentials_done(struct kafka_credentials *credentials)
{
    while (credentials->count > 0)
        fd_close(&credentials->fds[--credentials->count]);
}
