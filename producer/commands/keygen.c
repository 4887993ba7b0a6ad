#include <unistd.h>

#include "producer/commands/commands.h"
#include "producer/output/rows.h"
#include "shared/base/file.h"
#include "shared/crypto/key.h"

static const struct column columns[] = {
    { "KEY ID", "/key_id", 16 },
    { "PRIVATE", "/private_key", 24 },
    { "PUBLIC", "/public_key", 0 },
    { 0 },
};

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *path = operands->items[0];
    AUTO_FREE char *public_path = string_format("%s.pub", path);
    if (access(path, F_OK) == 0 || access(public_path, F_OK) == 0)
        return error_set(err, ERR_USAGE,
                         "%s or %s exists, and a key is never overwritten; choose another name",
                         path, public_path);

    AUTO(key_free) struct key *key = key_generate();
    if (key_save(key, path, err) < 0)
        return -1;

    AUTO_JSON struct json *row = json_new_object();
    json_put_string(row, "key_id", key_id(key));
    json_put_string(row, "private_key", path);
    json_put_string(row, "public_key", public_path);
    print_only_row(settings, columns, row);
    return EXIT_OK;
}

const struct command keygen_command = {
    "keygen", "FILE", 1, 1, "Make an Ed25519 key: FILE and FILE.pub.", SETTINGS(SETTING_JSON), run,
};
